// The choosing logic, on a clock that reads from a script.
#include "tune/contest.hpp"

#include <gtest/gtest.h>

#include <set>

#include "treefold/error.hpp"

namespace treefold::test {
namespace {

using enum TuneOutcome;

class Contest : public testing::Test {
 protected:
  /// Each candidate's timings repeat. A negative one throws.
  std::vector<TuneOutcome> hold(const std::vector<std::vector<double>>& script) {
    trials.resize(script.size());
    timings.assign(script.size(), 0);
    const auto time = [&](std::size_t index) {
      const double seconds = script[index][timings[index]++ % script[index].size()];
      if (seconds < 0) throw Error(ErrorKind::Backend, "no such luck");
      return seconds;
    };
    const std::size_t winner =
        tune::hold_contest(trials,
                           {.compile = [&](auto indices) { compiled = indices.size(); },
                            .agrees = [&](std::size_t index) { return !wrong.contains(index); },
                            .time = time,
                            .floor_seconds = floor},
                           options);
    EXPECT_EQ(trials[winner].outcome, Won);
    std::vector<TuneOutcome> outcomes;
    for (const TuneTrial& trial : trials) outcomes.push_back(trial.outcome);
    return outcomes;
  }

  std::vector<TuneTrial> trials;
  TuneOptions options;
  std::set<std::size_t> wrong;
  double floor = 0;
  std::size_t compiled = 0;
  std::vector<std::size_t> timings;
};

TEST_F(Contest, TheFastestWinsAndClearLosersAreTimedOnce) {
  EXPECT_EQ(hold({{100}, {500}, {82}, {80}}), (std::vector{Lost, Dropped, Lost, Won}));
  EXPECT_EQ(timings[1], 1);
  EXPECT_EQ(trials[3].seconds, 80);
}

TEST_F(Contest, ATinyGainKeepsTheDefault) {
  EXPECT_EQ(hold({{100}, {99}}), (std::vector{Won, Lost}));
}

TEST_F(Contest, AGainWithinTheNoiseKeepsTheDefault) {
  EXPECT_EQ(hold({{90, 100, 110}, {105, 115, 85, 95, 95}}), (std::vector{Won, Lost}));
}

TEST_F(Contest, ASteadyGainShowsThroughADriftingClock) {
  EXPECT_EQ(hold({{90, 100, 110}, {85, 95, 105}}), (std::vector{Lost, Won}));
}

TEST_F(Contest, OneLuckyTimingDoesNotWinOrEndTheSearch) {
  floor = 95;
  const std::vector<double> lucky{95, 120, 120, 120, 120, 120, 120, 120, 120, 120, 120, 120};
  EXPECT_EQ(hold({{110}, lucky, {98}}), (std::vector{Lost, Lost, Won}));
}

TEST_F(Contest, OneUnluckyTimingDoesNotLose) {
  EXPECT_EQ(hold({{100}, {150, 80, 80, 80, 80}}), (std::vector{Lost, Won}));
}

TEST_F(Contest, ADefaultAtTheCeilingCompilesNothingMore) {
  floor = 100;
  EXPECT_EQ(hold({{100.5}, {100}}), (std::vector{Won, Untried}));
  EXPECT_EQ(compiled, 0);
}

TEST_F(Contest, StopsAtTheFirstCandidateAtTheCeiling) {
  floor = 100;
  EXPECT_EQ(hold({{150}, {100}, {99}}), (std::vector{Lost, Won, Untried}));
  EXPECT_EQ(timings[2], 0);
}

TEST_F(Contest, WrongBitsAndFailuresAreReportedAndNeverWin) {
  wrong = {1};
  trials = {{}, {.schedule = "the faulty one"}};
  testing::internal::CaptureStderr();
  EXPECT_EQ(hold({{100}, {1}, {-1}}), (std::vector{Won, WrongBits, Failed}));
  EXPECT_NE(testing::internal::GetCapturedStderr().find("the faulty one"), std::string::npos);
}

TEST_F(Contest, AnExhaustiveOneNeitherStopsEarlyNorDrops) {
  options.exhaustive = true;
  floor = 100;
  trials = {{}, {.outcome = Hopeless}, {.outcome = Illegal}, {.outcome = Duplicate}};
  EXPECT_EQ(hold({{100}, {90}, {1}, {1}, {900}}),
            (std::vector{Won, Hopeless, Illegal, Duplicate, Lost}));
  EXPECT_EQ(timings[4], timings[0]);
}

}  // namespace
}  // namespace treefold::test
