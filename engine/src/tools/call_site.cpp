#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string_view>
#include <vector>
#include <xtape/detail/call_site.hpp>
#include <xtape/kernels/fail.hpp>

namespace xtape::detail {
namespace {

/// What a program prints, or nothing if it cannot be run. No shell sees the arguments.
std::string output_of(std::vector<std::string> arguments) {
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return {};
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const bool started =
      posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) > 0;) {
    output.append(buffer.data(), static_cast<std::size_t>(count));
  }
  close(ends[0]);
  if (started) {
    waitpid(child, nullptr, 0);
  }
  return output;
}

struct Frame {
  std::string symbol;
  std::string line;

  [[nodiscard]] bool is_in_header() const {
    return line.find("include/xtape/") != std::string::npos ||
           line.find("/c++/") != std::string::npos;
  }
  [[nodiscard]] bool is_xtapes() const {
    const std::size_t name = symbol.find_first_not_of("_ZNKRO");
    return name != std::string::npos && std::string_view(symbol).substr(name).starts_with("5xtape");
  }
};

/// The functions at a return address, from the innermost that was inlined there.
std::vector<Frame> frames_at(void* address) {
  Dl_info info;
  link_map* module = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0) {
    return {};
  }
  const std::string file =
      *module->l_name != '\0' ? module->l_name : kernels::text("/proc/", getpid(), "/exe");
  const std::uintptr_t call = reinterpret_cast<std::uintptr_t>(address) - module->l_addr - 1;
  std::istringstream lines(
      output_of({"addr2line", "-f", "-i", "-e", file, kernels::text(std::hex, call)}));
  std::vector<Frame> frames;
  for (Frame frame; std::getline(lines, frame.symbol) && std::getline(lines, frame.line);) {
    frames.push_back({frame.symbol, frame.line.substr(0, frame.line.find(" (discriminator"))});
  }
  return frames;
}

}  // namespace

CallSite::CallSite() : depth_(backtrace(addresses_.data(), static_cast<int>(addresses_.size()))) {}

std::string CallSite::describe() const {
  bool in_library = false;  // A sanitizer may put frames of its own before the library's.
  for (int i = 0; i < depth_; ++i) {
    const std::vector<Frame> frames = frames_at(addresses_[i]);
    if (frames.empty()) {
      return "an unknown line (addr2line, of binutils, is not on the path)";
    }
    const bool is_compiled_in = frames.back().is_xtapes() && !frames.back().is_in_header();
    in_library = in_library || is_compiled_in;
    const auto user = std::ranges::find_if_not(frames, &Frame::is_in_header);
    if (in_library && !is_compiled_in && user != frames.end()) {
      if (user->line.starts_with("??") || user->line.ends_with('?')) {
        break;
      }
      return user->line;
    }
  }
  return "an unknown line (compile with -g)";
}

}  // namespace xtape::detail
