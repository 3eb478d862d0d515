#include <cstdlib>
#include <string>
#include <vector>
#include <xtape/kernels/fail.hpp>
#include <xtape/runtime.hpp>

#include "tables.hpp"

namespace xtape {
namespace kernels {
namespace {

std::vector<const SimdTable*> available_tables() {
  std::vector<const SimdTable*> tables;
#if defined(XTAPE_HAS_SSE2) || defined(XTAPE_HAS_NEON)
  tables.push_back(&kBaselineTable);
#endif
#ifdef XTAPE_HAS_AVX2
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    tables.push_back(&kAvx2Table);
  }
#endif
#ifdef XTAPE_HAS_AVX512
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    tables.push_back(&kAvx512Table);
  }
#endif
  if (tables.empty()) {
    fail<Error>("this processor has none of the instruction sets that xtape was built for");
  }
  return tables;
}

}  // namespace

constinit std::atomic<const SimdTable*> active_simd_table = nullptr;

std::vector<std::string_view> available_instruction_sets() {
  std::vector<std::string_view> names;
  for (const SimdTable* table : available_tables()) {
    names.emplace_back(table->name);
  }
  return names;
}

void use_instruction_set(std::string_view name) {
  std::string choices;
  for (const SimdTable* table : available_tables()) {
    if (name == table->name) {
      active_simd_table = table;
      return;
    }
    choices += text(' ', table->name);
  }
  fail<Error>("XTAPE_SIMD is '", name, "', but this build, on this processor, runs only:", choices);
}

const SimdTable& choose_simd_table() {
  const char* asked = std::getenv("XTAPE_SIMD");
  use_instruction_set(asked != nullptr && *asked != '\0' ? asked : available_tables().back()->name);
  return *active_simd_table;
}

}  // namespace kernels

std::string_view instruction_set() { return kernels::simd_table().name; }

}  // namespace xtape
