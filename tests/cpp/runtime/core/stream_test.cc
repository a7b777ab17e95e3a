#include "runtime/core/stream.h"

#include <gtest/gtest.h>

#include <thread>

namespace jaxe::runtime {
namespace {

struct Work : Task {
  explicit Work(std::function<void()> action) : body(std::move(action)) {}
  void run() override { body(); }
  std::function<void()> body;
};

struct How {
  EventPtr after = Event::succeeded();
  bool is_brief = false;
  bool calls_host = false;
};

EventPtr submit(Stream& stream, std::function<void()> body, const How& how) {
  auto task = std::make_unique<Work>(std::move(body));
  task->wait_for(how.after);
  task->is_brief = how.is_brief;
  task->calls_host = how.calls_host;
  EventPtr done = task->done;
  stream.submit(std::move(task));
  return done;
}

TEST(Stream, RunsReadyTasksInOrderAndTheOthersWhenTheirInputsAre) {
  Stream stream;
  std::string order;
  const auto input = std::make_shared<Event>();
  const EventPtr late = submit(stream, [&] { order += 'a'; }, {.after = input});
  submit(stream, [&] { order += 'b'; }, {});
  submit(stream, [&] { order += 'c'; }, {})->wait();
  input->complete({});
  late->wait();
  EXPECT_EQ(order, "bca");
}

TEST(Stream, CarriesAnErrorToDependentsOnly) {
  Stream stream;
  const EventPtr failed = submit(stream, [] { invalid("the cause"); }, {});
  const EventPtr dependent = submit(stream, [] { FAIL(); }, {.after = failed});
  ASSERT_TRUE(dependent->wait());
  EXPECT_STREQ(dependent->wait()->what(), "the cause");
  EXPECT_FALSE(submit(stream, [] {}, {})->wait());
}

TEST(Stream, RunsOnlyABriefTaskOnTheCallersThread) {
  Stream stream;
  for (const bool is_brief : {true, false}) {
    std::thread::id runner;
    submit(stream, [&] { runner = std::this_thread::get_id(); }, {.is_brief = is_brief})->wait();
    EXPECT_EQ(runner == std::this_thread::get_id(), is_brief);
  }
}

TEST(Stream, KeepsEvenABriefTaskOffTheCallersThreadIfItMayBlock) {
  Stream stream({.lets_callers_run = false});
  bool is_own = false;
  submit(stream, [&] { is_own = Stream::owns_this_thread(); }, {.is_brief = true})->wait();
  EXPECT_TRUE(is_own);
  EXPECT_FALSE(Stream::owns_this_thread());
}

TEST(Stream, HasNoMoreTasksInFlightThanItsLimit) {
  Stream stream({.max_in_flight = 3});
  std::atomic<int> ended = 0;
  const auto body = [&] {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    ++ended;
  };
  for (int started = 0; started < 50; ++started) {
    stream.wait_for_room(Work(body));
    ASSERT_LT(started - ended, 3);
    submit(stream, body, {});
  }
  stream.wait_until_idle();
}

TEST(Stream, LetsOnlyTasksWithoutHostCallsPassOneThatIsInAHostCall) {
  Stream stream;
  std::string order;
  const auto release = std::make_shared<Event>();
  const auto wait_outside = [&] {
    const Stream::HostCall outside;
    release->wait();
    submit(stream, [&] { order += "nested "; }, {.calls_host = true})->wait();
  };
  submit(stream, wait_outside, {.calls_host = true});
  submit(stream, [&] { order += "second"; }, {.calls_host = true});
  submit(stream, [&] { order += "plain "; }, {})->wait();
  release->complete({});
  stream.wait_until_idle();
  EXPECT_EQ(order, "plain nested second");
}

TEST(Stream, RunsOneTaskAtATimeForManyThreads) {
  int count = 0;
  {
    Stream stream;
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&] {
        EventPtr last = Event::succeeded();
        for (int index = 0; index < 500; ++index) {
          last = submit(stream, [&] { ++count; }, {.after = last, .is_brief = index % 2 == 0});
        }
      });
    }
  }
  EXPECT_EQ(count, 2000);
}

}  // namespace
}  // namespace jaxe::runtime
