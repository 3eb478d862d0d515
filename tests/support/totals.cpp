#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <iostream>

namespace {

/// Ends the output with the lines that tally.py sums.
class Totals : public Catch::EventListenerBase {
 public:
  using EventListenerBase::EventListenerBase;

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    if (stats.totals.testCases.skipped > 0) {
      std::cout << "\nskipped: " << stats.testInfo->name << '\n';
    }
  }

  void testRunEnded(const Catch::TestRunStats& stats) override {
    std::cout << '\n'
              << stats.totals.testCases.passed << " passed, " << stats.totals.testCases.failed
              << " failed\n";
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(Totals)
