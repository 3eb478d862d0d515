#include <xtape/detail/tangent_probe.hpp>
#include <xtape/ops.hpp>
#include <xtape/tape.hpp>

#include "flat.hpp"

namespace xtape::detail {
namespace {

/// A number between 1 and 2 that has nothing to do with its neighbours.
double arbitrary(Slot slot) {
  return 1 + (static_cast<double>(slot * slot * 2'654'435'761U) * 0x1p-32);
}

}  // namespace

TangentProbe::TangentProbe(const Tensor& pinned, const Tensor& tangent)
    : pinned_(pinned.shape() == tangent.shape() && storage_.holds(handle_of(pinned).id())
                  ? slot_of(&storage_, pinned)
                  : 0,
              tangent) {}

double TangentProbe::number(Slot slot) {
  if (slot >= first_) {
    return numbers_[slot - first_];
  }
  return slot == 0 ? 0 : slot == pinned_.first ? pinned_.second.item() : arbitrary(slot);
}

Tangent TangentProbe::tangent(Slot slot) {
  const Entry& entry = storage_.entry(slot);
  if (entry.is_real_scalar()) {
    return number(slot) != 0 ? Tangent(number(slot)) : std::nullopt;
  }
  if (const auto found = arrays_.find(slot); found != arrays_.end()) {
    return found->second;
  }
  if (slot == pinned_.first) {
    return pinned_.second;
  }
  if ((slot >= first_ && !entry.is_leaf()) || !is_floating(entry.dtype())) {
    return std::nullopt;
  }
  return arrays_[slot] = cast(random_uniform(entry.shape(), slot, 1, 2), entry.dtype());
}

void TangentProbe::set(Slot slot, const Tensor& value) {
  if (const Entry& entry = storage_.entry(slot); entry.is_real_scalar()) {
    numbers_[slot - first_] = real(value).item();
  } else {
    arrays_[slot] = broadcast_to(cast(value, entry.dtype()), entry.shape());
  }
}

void TangentProbe::pass(const Record& record) {
  kernels::PoolVector<Tangent> given(record.inputs.size());
  std::ranges::transform(record.inputs, given.begin(), [this](Slot slot) { return tangent(slot); });
  if (record.op.policy == SweepPolicy::collective ||
      std::ranges::none_of(given, &Tangent::has_value)) {
    return;
  }
  try {
    Results results;
    if (record.primitive->jvp(Call(storage_, record), given, results)) {
      for (Slot slot = record.first_output; const Tensor& y : results.all()) {
        set(slot++, y);
      }
    }
  } catch (const Error&) {
    return;  // A sweep that needs the rule will say so.
  }
}

void TangentProbe::catch_up() {
  auto slot = static_cast<Slot>(first_ + numbers_.size());
  if (slot == storage_.size()) {
    return;
  }
  const NoGrad pause;
  numbers_.resize(storage_.size() - first_);
  for (; slot < storage_.size(); ++slot) {
    const Entry& entry = storage_.entry(slot);
    double& own = numbers_[slot - first_];
    if (entry.is_leaf()) {
      own = arbitrary(slot);
    } else if (entry.is_flat()) {
      own = through_flat(entry, 0, number(entry.first())) +
            through_flat(entry, 1, number(entry.second()));
    } else if (const Record* record = entry.record()) {
      pass(*record);
    } else if (const Tangent whole = entry.is_element() ? tangent(entry.first()) : std::nullopt) {
      own = (whole->rank() == 1 ? *whole : reshape(*whole, {-1}))(entry.offset).item();
    }
  }
}

Tensor TangentProbe::tangent_of(const Tensor& x) {
  const Slot slot = slot_of(&storage_, x);
  catch_up();
  return tangent(slot).value_or(zeros_like(x));
}

double TangentProbe::tangent_of(const Real& x) {
  const Tag id = x.parts().id & ~RealParts::kShared;
  catch_up();
  return storage_.holds(id) ? x.parts().factor * number(storage_.slot_of(id)) : 0;
}

void TangentProbe::forget_old_arrays() {
  std::erase_if(arrays_, [this](const auto& entry) {
    return entry.first >= first_ && entry.first < marks_[1] &&
           !storage_.entry(entry.first).is_leaf();
  });
  marks_ = {storage_.size(), marks_[0]};
}

}  // namespace xtape::detail
