#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <random>

#include "pipeline/api/log.hpp"
#include "plugins/sinks/mqtt/topic.hpp"
#include "plugins/sinks/spool/spool.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::mqtt {
namespace {

namespace fs = std::filesystem;
using spool::Message;
using spool::Spool;
using spool::SpoolLimit;

std::size_t bytes_in(const std::string& folder) {
  std::size_t bytes = 0;
  for (const auto& file : fs::directory_iterator(folder)) bytes += file.file_size();
  return bytes;
}

TEST(MqttTopic, AnyNameIsOneValidLevel) {
  EXPECT_EQ(escape_level("gate 1.é-猫"), "gate 1.é-猫");
  EXPECT_EQ(escape_level("$a/+#%2F"), "%24a%2F%2B%23%252F");
  EXPECT_EQ(escape_level(std::string("\0\n\x7f", 3)), "%00%0A%7F");
  // Latin-1, a surrogate, a non-character, a slash in two bytes, and a letter that is cut short.
  EXPECT_EQ(escape_level("\xe9z\xed\xa0\x80\xef\xbf\xbf\xc0\xaf\xe7\x8c"),
            "%E9z%ED%A0%80%EF%BF%BF%C0%AF%E7%8C");
}

TEST(MqttSpool, EachNameHasAFileOfItsOwnInTheFolder) {
  const ScratchFolder folder;
  std::vector<std::shared_ptr<Spool>> spools;
  const std::string longest(300, 'a');
  for (const std::string& name : std::vector<std::string>{"..", "../a", longest, longest + "b"}) {
    const auto spool = Spool::open(folder.path("mqtt"), name);
    EXPECT_EQ(fs::path(spool->path()).parent_path(), fs::canonical(folder.path("mqtt")));
    EXPECT_EQ(Spool::open(folder.path("./mqtt"), name), spool);
    EXPECT_EQ(std::ranges::count(spools, spool), 0);
    spools.push_back(spool);
  }
}

/// Plays the sink and the courier at random. A message's topic is its place among all.
class RandomUse {
 public:
  RandomUse(unsigned seed, SpoolLimit limit) : random_(seed), limit_(limit) { reopen(); }

  void step() {
    const std::size_t choice = below(100);
    if (choice < 60) {
      append();
    } else if (choice < 75) {
      for (Message& message : spool_->lend(below(20) + 1, 50'000)) lent_.push_back(message);
    } else if (choice < 90) {
      settle(below(lent_.size() + 1));
    } else if (choice < 95) {
      spool_->tidy();
    } else {
      spool_->take_back();
      lent_.clear();
    }
    dropped_ += spool_->take_dropped().count;
    ASSERT_EQ(delivered_ + dropped_ + spool_->backlog(), appended_);
    if (choice == 99) reopen();
  }

  void set_limit(SpoolLimit limit) {
    spool_->set_limit(limit_ = limit);
    append(true);
    dropped_ += spool_->take_dropped().count;
  }

  std::size_t disk_bytes() const { return bytes_in(folder_.path("mqtt")); }
  bool has_dropped_and_delivered() const { return dropped_ > 0 && delivered_ > 0; }

 private:
  std::size_t below(std::size_t end) { return random_() % end; }

  void append(bool must = false) {
    const std::size_t most = below(10) == 0 ? limit_.message_bytes() - 30 : 3000;
    std::vector<Message> messages;
    for (std::size_t bytes = 0;;) {
      Message message{concat(appended_ + messages.size() + 1), std::string(below(most), 'x')};
      bytes += message.bytes();
      if (bytes > limit_.change_bytes() && !messages.empty()) break;
      messages.push_back(std::move(message));
    }
    const bool may_drop = must || below(2) == 0;
    if (spool_->append(messages, may_drop)) appended_ += messages.size();
    if (!may_drop) {
      EXPECT_EQ(spool_->take_dropped().count, 0);
    }
  }

  void settle(std::size_t count) {
    for (; count > 0; --count, ++delivered_, lent_.pop_front()) {
      const std::uint64_t place = std::stoull(lent_.front().topic);
      EXPECT_GT(place, newest_);
      newest_ = place;
      spool_->settle(lent_.front().number);
    }
  }

  void reopen() {
    if (spool_) std::exchange(spool_, nullptr)->tidy();
    spool_ = Spool::open(folder_.path("mqtt"), "out");
    spool_->set_limit(limit_);
    spool_->reserve();
  }

  ScratchFolder folder_;
  std::mt19937 random_;
  SpoolLimit limit_;
  std::shared_ptr<Spool> spool_;
  std::deque<Message> lent_;
  std::uint64_t appended_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t newest_ = 0;
};

TEST(MqttSpool, KeepsItsOrderItsCountAndItsLimit) {
  for (const unsigned seed : {1U, 2U}) {
    RandomUse use(seed, {1 << 20});
    for (const std::size_t limit : {1 << 20, 1 << 18, 1 << 19}) {
      use.set_limit({limit});
      for (int i = 0; i < 150; ++i) {
        ASSERT_NO_FATAL_FAILURE(use.step());
        ASSERT_LE(use.disk_bytes(), limit) << "seed " << seed << ", step " << i;
      }
    }
    EXPECT_TRUE(use.has_dropped_and_delivered());
  }
}

}  // namespace
}  // namespace penstock::mqtt
