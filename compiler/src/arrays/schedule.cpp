#include "schedule.hpp"

#include <xtape/kernels/copy.hpp>
#include <xtape/kernels/reduce.hpp>

namespace xtape::detail {
namespace {

using Code = Step::Code;

/// Shorter loops stay in the first cache without being fused.
constexpr Index kLongestCall = 256;
constexpr Index kLargestSmallBytes = kLongestCall * sizeof(double);

/// Hands out places in the workspace, and takes them back for reuse.
class Workspace {
 public:
  std::uint32_t allocate(const Schedule::Buffer& buffer) {
    const std::size_t lines = lines_of(buffer);
    std::vector<std::uint32_t>& free = free_[lines];
    if (free.empty()) {
      // A line holds one buffer, or several single numbers.
      constexpr std::size_t kLine = kernels::kBlockAlignment;
      const std::size_t bytes = std::max<std::size_t>(lines, 1) * kLine;
      for (std::size_t part = bytes; part > 0;) {
        part -= lines == 0 ? sizeof(double) : bytes;
        free.push_back(static_cast<std::uint32_t>(end_ + part));
      }
      end_ += bytes;
    }
    const std::uint32_t offset = free.back();
    free.pop_back();
    return offset;
  }
  void release(const Schedule::Buffer& buffer, std::uint32_t offset) {
    free_[lines_of(buffer)].push_back(offset);
  }
  [[nodiscard]] std::size_t bytes() const { return end_; }

 private:
  static std::size_t lines_of(const Schedule::Buffer& buffer) {
    const auto bytes = static_cast<std::size_t>(buffer.size * kernels::item_size(buffer.dtype));
    return bytes <= sizeof(double) ? 0 : kernels::class_of(bytes).bytes / kernels::kBlockAlignment;
  }

  std::array<std::vector<std::uint32_t>, (kLargestSmallBytes / kernels::kBlockAlignment) + 1> free_;
  std::size_t end_ = 0;
};

}  // namespace

bool Schedule::Buffer::is_small() const {
  return size * kernels::item_size(dtype) <= kLargestSmallBytes;
}

BufferId Schedule::add_buffer(DType dtype, Index size, Origin origin) {
  buffers_.push_back({.size = size, .dtype = dtype, .origin = origin, .last_use = now});
  return static_cast<BufferId>(buffers_.size() - 1);
}

void Schedule::use(BufferId id) {
  Buffer& used = buffers_[id];
  used.last_step = static_cast<std::uint32_t>(steps_.size() + 1);
  if (used.first_step == 0 && used.may_change()) {
    used.first_step = used.last_step;
    births_.push_back(id);
  }
}

void Schedule::before_step(std::span<const BufferId> read, std::span<const BufferId> written) {
  if (std::ranges::any_of(read, [this](BufferId id) { return buffers_[id].is_written_by_group; }) ||
      std::ranges::any_of(written, [this](BufferId id) {
        return buffers_[id].is_written_by_group || buffers_[id].is_read_by_group;
      })) {
    close_group();
  }
  for (const std::span<const BufferId> list : {read, written}) {
    for (const BufferId id : list) {
      use(id);
    }
  }
}

void Schedule::add_task(Task task, std::span<const BufferId> read,
                        std::span<const BufferId> written) {
  before_step(read, written);
  steps_.push_back(
      {.code = Code::task, .number = static_cast<std::uint32_t>(executable_.tasks.size())});
  executable_.tasks.push_back(std::move(task));
}

void Schedule::add_call(const Pass& pass) {
  const auto address = [](const Access& access) {
    return Address{access.buffer, static_cast<std::uint32_t>(access.offset * access.item_bytes)};
  };
  LoopCall call{pass.loop,
                static_cast<std::uint32_t>(pass.size),
                static_cast<std::uint16_t>(pass.repeated()),
                static_cast<std::uint16_t>(pass.input_count),
                address(pass.operands[0]),
                {}};
  std::array<BufferId, kernels::kMaxLoopInputs> read{};
  std::ranges::transform(pass.inputs(), call.inputs.begin(), address);
  std::ranges::transform(pass.inputs(), read.begin(), &Access::buffer);
  before_step(std::span(read).first(pass.input_count), {&pass.operands[0].buffer, 1});
  steps_.push_back(
      {.code = Code::loop, .number = static_cast<std::uint32_t>(executable_.loops.size())});
  executable_.loops.push_back(call);
}

void Schedule::add_loop(kernels::Loop loop, const View& out, std::span<const View> inputs,
                        bool depends_on_lanes) {
  if (std::ranges::count(out.shape, 0) > 0) {
    return;
  }
  const bool is_real_or_less =
      !is_complex(out.dtype) && std::ranges::none_of(inputs, is_complex, &View::dtype);
  if (std::optional<Pass> pass = pass_over(out, inputs); pass && is_real_or_less) {
    pass->loop = loop;
    for (Access& access : std::span(pass->operands).subspan(1, inputs.size())) {
      access.is_zero = buffers_[access.buffer].is_zero;
    }
    pass->size <= kLongestCall && pass->row_length == pass->size
        ? add_call(*pass)
        : add_to_group(*pass, depends_on_lanes);
    return;
  }
  std::vector<BufferId> read;
  std::ranges::transform(inputs, std::back_inserter(read), &View::buffer);
  const auto task = [loop, out,
                     views = std::vector(inputs.begin(), inputs.end())](const Frame& frame) {
    std::array<kernels::Array, kernels::kMaxLoopInputs> arrays;
    std::array<kernels::Source, kernels::kMaxLoopInputs> sources;
    for (std::size_t i = 0; i < views.size(); ++i) {
      sources[i] = arrays[i] = frame.array(views[i]);
    }
    kernels::map_into(loop, frame.array(out).node(), std::span(sources).first(views.size()));
    return true;
  };
  add_task(task, read, {&out.buffer, 1});
}

void Schedule::add_copy(const View& out, const View& source) {
  if (source.dtype != out.dtype || std::ranges::count(out.shape, 0) > 0 ||
      pass_over(out, {&source, 1})) {
    add_loop(kernels::cast_loop(source.dtype, out.dtype), out, {&source, 1}, false);
  } else {
    const auto task = [out, source](const Frame& frame) {
      kernels::copy_into(frame.array(out), frame.array(source));
      return true;
    };
    add_task(task, {&source.buffer, 1}, {&out.buffer, 1});
  }
}

void Schedule::add_sum(BufferId out, const View& source) {
  std::optional<Pass> pass =
      std::ranges::count(source.shape, 0) == 0 ? pass_over(source, {&source, 1}) : std::nullopt;
  if (!pass || pass->operands[1].is_repeated) {
    const auto task = [out, source](Frame& frame) {
      frame.set(out, kernels::sum_to(frame.array(source), {}), true);
      return true;
    };
    add_task(task, {&source.buffer, 1}, {&out, 1});
    return;
  }
  pass->operands[0] = {.buffer = out};
  if (pass->size > kLongestCall || pass->row_length != pass->size) {
    add_to_group(*pass, false);
    return;
  }
  constexpr auto kAsLoop = []<class T>() -> kernels::Loop {
    return [](Index count, void* total, const void* const* inputs, unsigned /*repeated*/) {
      kernels::real_loops(dtype_of<T>)
          .folds[static_cast<std::size_t>(kernels::Reduction::sum)](count, total, inputs[0]);
    };
  };
  pass->loop =
      source.dtype == DType::float64 ? kAsLoop.operator()<double>() : kAsLoop.operator()<float>();
  add_call(*pass);
}

void Schedule::add_to_group(const Pass& pass, bool depends_on_lanes) {
  if (!group_.accepts(pass, depends_on_lanes)) {
    close_group();
  }
  group_.add(pass, depends_on_lanes);
  buffers_[pass.operands[0].buffer].is_written_by_group = true;
  for (const Access& input : pass.inputs()) {
    buffers_[input.buffer].is_read_by_group = true;
  }
}

void Schedule::close_group() {
  if (group_.passes().empty()) {
    return;
  }
  for (const Pass& pass : group_.passes()) {
    for (const Access& access : pass.all()) {
      Buffer& used = buffers_[access.buffer];
      if (used.origin == Origin::computed && used.first_step == 0 && used.last_use < now &&
          used.size == pass.size) {
        group_.make_internal(access.buffer);
      } else {
        use(access.buffer);
      }
      used.is_read_by_group = used.is_written_by_group = false;
    }
  }
  add_task(std::exchange(group_, {}).finish(), {}, {});
}

/// Turns the buffers that a call names into their addresses.
void Schedule::resolve(LoopCall& call) const {
  const auto to_address = [this](Address& address) {
    const Address home = executable_.homes[address.block];
    address = {home.block, home.offset + address.offset};
  };
  to_address(call.out);
  std::ranges::for_each(std::span(call.inputs).first(call.input_count), to_address);
}

void Schedule::finish() {
  ++now;
  close_group();
  for (const View& result : executable_.results) {
    use(result.buffer);
  }
  Workspace workspace;
  std::vector<Address>& homes = executable_.homes;
  homes.resize(buffers_.size());
  const auto place = [&](BufferId id) {
    homes[id] = buffers_[id].is_small() ? Address{0, workspace.allocate(buffers_[id])}
                                        : Address{executable_.block_count++, 0};
  };
  for (const auto& [id, value] : executable_.constants) {
    place(id);
  }
  executable_.first_changing_block = executable_.block_count;
  std::ranges::for_each(executable_.arguments, place);

  // For each step, a chain of the buffers that it is the last to use.
  std::vector<BufferId> first_dying(steps_.size() + 2, kNoVariable);
  std::vector<BufferId> next_dying(buffers_.size());
  for (const BufferId id : births_) {
    next_dying[id] = std::exchange(first_dying[buffers_[id].last_step], id);
  }
  executable_.steps.reserve(steps_.size());
  auto born = births_.begin();
  for (std::size_t number = 1; number <= steps_.size() + 1; ++number) {
    for (; born != births_.end() && buffers_[*born].first_step == number; ++born) {
      place(*born);
      if (const Buffer& fresh = buffers_[*born];
          !fresh.is_small() && fresh.origin == Origin::computed) {
        executable_.steps.push_back({.code = Code::allocate,
                                     .dtype = fresh.dtype,
                                     .number = homes[*born].block,
                                     .size = static_cast<std::uint32_t>(fresh.size)});
      }
    }
    if (number > steps_.size()) {
      break;
    }
    if (const Step& step = executable_.steps.emplace_back(steps_[number - 1]);
        step.code == Code::loop) {
      resolve(executable_.loops[step.number]);
    }
    for (BufferId id = first_dying[number]; id != kNoVariable; id = next_dying[id]) {
      if (buffers_[id].is_small()) {
        workspace.release(buffers_[id], homes[id].offset);
      } else {
        executable_.steps.push_back({.code = Code::release, .number = homes[id].block});
      }
    }
  }
  executable_.workspace_bytes = workspace.bytes();
}

}  // namespace xtape::detail
