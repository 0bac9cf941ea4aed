#include "pipeline/deliver/sink_progress.hpp"

#include <gtest/gtest.h>

#include "pipeline/api/log.hpp"
#include "tests/support/fake_sink_host.hpp"

namespace penstock {
namespace {

using Events = std::vector<std::string>;

class NotingFile final : public FileProgress {
 public:
  NotingFile(Events& events, bool resumes) : events_(events), resumes_(resumes) {}

  std::uint64_t series() const override { return 1; }
  bool has_sequel() const override { return resumes_; }
  bool is_cut_off() const override { return false; }
  bool ends_silently() const override { return false; }
  SinkMark mark_of(const std::string& /*sink*/) const override { return {}; }
  void save(const std::string& /*sink*/, SinkMark mark) override {
    events_.push_back(concat("mark ", mark.from));
  }
  void hold() override {}
  void release(bool /*is_whole*/) override {}

 private:
  Events& events_;
  bool resumes_;
};

class NotingSink final : public Sink, public WritesFiles {
 public:
  std::size_t write(std::span<const Record> records) override { return records.size(); }
  std::vector<std::string> paths_of(const std::string& source) const override {
    events.push_back("sync " + source);
    return {"/no/such/file"};
  }

  mutable Events events;
};

/// Two files give a record each, and then end.
Events events_of_two_files(bool resume) {
  NotingSink sink;
  FakeSinkHost host;
  SinkProgress progress(sink, host);
  std::vector<SourceInfo> sources(2);
  for (char name = 'a'; SourceInfo & source : sources) {
    source.name = name++;
    source.progress = std::make_shared<NotingFile>(sink.events, resume);
    Record record{.source = &source};
    record.series = 1;
    record.number = 7;
    std::span<const Record> records(&record, 1);
    progress.note_written(progress.take_stretch(records));
  }
  for (const SourceInfo& source : sources) EXPECT_TRUE(progress.end(*source.progress, true));
  return sink.events;
}

TEST(SinkProgress, SyncsOnceBeforeMarksMovePastWhatWasWritten) {
  EXPECT_EQ(events_of_two_files(true),
            (Events{"mark 7", "mark 7", "sync a", "sync b", "mark 8", "mark 8"}));
}

TEST(SinkProgress, SyncsNothingForFilesThatDoNotResume) {
  EXPECT_EQ(events_of_two_files(false), (Events{"mark 7", "mark 7", "mark 8", "mark 8"}));
}

}  // namespace
}  // namespace penstock
