#pragma once

#include <xtape/detail/handle.hpp>

// Ids are never reused. The id space is cut into lanes; an open tape has one to itself, and takes
// up its ids where the lane's last tape left off. So one comparison tells whether an id, from any
// thread, belongs to a tape that is still open.
namespace xtape::detail {

/// Claims a free lane, and returns an unused id in it, which is not 0.
Tag open_lane();

/// Frees the lane of `next_id`, and makes all of its earlier ids stale.
void close_lane(Tag next_id) noexcept;

/// Whether `id` belongs to an open tape of any thread.
bool is_live(Tag id);

}  // namespace xtape::detail
