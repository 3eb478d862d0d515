#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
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

/// The functions at each return address, from the innermost that was inlined there.
using Frames = std::map<void*, std::vector<Frame>>;

/// addr2line takes seconds to read a large program, so it runs once for each.
void look_up(Frames& frames) {
  std::map<link_map*, std::vector<void*>> modules;
  for (const auto& [address, unknown] : frames) {
    Dl_info info;
    link_map* module = nullptr;
    if (dladdr1(address, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) != 0) {
      modules[module].push_back(address);
    }
  }
  for (const auto& [module, addresses] : modules) {
    std::vector<std::string> command{
        "addr2line",
        "-a",
        "-f",
        "-i",
        "-e",
        *module->l_name != '\0' ? module->l_name : kernels::text("/proc/", getpid(), "/exe")};
    for (void* address : addresses) {
      command.push_back(
          kernels::text(std::hex, reinterpret_cast<std::uintptr_t>(address) - module->l_addr - 1));
    }
    std::istringstream lines(output_of(command));
    std::size_t count = 0;
    for (Frame frame; std::getline(lines, frame.symbol);) {
      if (frame.symbol.starts_with("0x")) {
        ++count;
      } else if (std::getline(lines, frame.line) && count > 0 && count <= addresses.size()) {
        frames[addresses[count - 1]].push_back(
            {frame.symbol, frame.line.substr(0, frame.line.find(" (discriminator"))});
      }
    }
  }
}

std::string users_line(std::span<void* const> addresses, const Frames& known) {
  bool in_library = false;  // A sanitizer may put frames of its own before the library's.
  for (void* address : addresses) {
    const std::vector<Frame>& frames = known.at(address);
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

}  // namespace

CallSite::CallSite() : depth_(backtrace(addresses_.data(), static_cast<int>(addresses_.size()))) {}

std::vector<std::string> CallSite::describe(std::span<const CallSite> sites) {
  Frames frames;
  for (const CallSite& site : sites) {
    for (void* address : std::span(site.addresses_).first(site.depth_)) {
      frames.try_emplace(address);
    }
  }
  look_up(frames);
  std::vector<std::string> lines;
  for (const CallSite& site : sites) {
    lines.push_back(users_line(std::span(site.addresses_).first(site.depth_), frames));
  }
  return lines;
}

std::string CallSite::describe() const { return describe({this, 1})[0]; }

}  // namespace xtape::detail
