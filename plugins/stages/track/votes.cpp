#include "plugins/stages/track/votes.hpp"

#include <algorithm>

namespace penstock {
namespace {

// They bound a track's memory, whatever replayed records hold.
constexpr std::size_t kMaxCandidates = 100;
constexpr std::size_t kMaxAttributes = 64;

bool is_class(Value value) {
  return value["label"].type() == ValueType::text && value["score"].is_number() &&
         value.size() == 2;
}

bool is_votable(Value attribute) {
  return attribute.type() == ValueType::list ? std::ranges::all_of(attribute, is_class)
                                             : is_class(attribute);
}

void write_class(const Ballot::Candidate& candidate, std::string_view key, DataWriter& data) {
  data.open_table(key);
  data.add("label", candidate.label);
  data.add("score", static_cast<float>(candidate.mean_score()));
  data.close();
}

}  // namespace

void Ballot::open_round(double kept_share) {
  constexpr double kForgotten = 1e-3;
  rounds_ = rounds_ * kept_share + 1;
  for (Candidate& candidate : candidates_) {
    candidate.votes *= kept_share;
    candidate.score_sum *= kept_share;
  }
  std::erase_if(candidates_,
                [](const Candidate& candidate) { return candidate.votes < kForgotten; });
}

void Ballot::vote(std::string_view label, double score) {
  auto candidate = std::ranges::find(candidates_, label, &Candidate::label);
  if (candidate == candidates_.end()) {
    if (candidates_.size() == kMaxCandidates) {
      candidates_.erase(std::ranges::min_element(candidates_, {}, &Candidate::votes));
    }
    candidate = candidates_.insert(candidates_.end(), {.label = std::string(label)});
  }
  candidate->votes += 1;
  candidate->score_sum += score;
}

const Ballot::Candidate* Ballot::winner() const {
  return candidates_.empty() ? nullptr
                             : &*std::ranges::max_element(candidates_, {}, &Candidate::score_sum);
}

const std::vector<Ballot::Candidate>& Ballot::ranked() {
  std::ranges::sort(candidates_, std::greater(), &Candidate::mean_score);
  return candidates_;
}

void AttributeVotes::vote(Value attributes, double kept_share) {
  for (const Value given : attributes) {
    auto own = std::ranges::find(attributes_, given.key(), &Attribute::name);
    if (!is_votable(given)) {
      if (own != attributes_.end()) attributes_.erase(own);
      continue;
    }
    if (own == attributes_.end()) {
      if (attributes_.size() == kMaxAttributes) continue;
      own = attributes_.insert(own, {.name = std::string(given.key())});
    }
    own->is_list = given.type() == ValueType::list;
    own->ballot.open_round(kept_share);
    const auto vote_for = [&](Value each) {
      own->ballot.vote(each["label"].text(), each["score"].number());
    };
    if (own->is_list) {
      std::ranges::for_each(given, vote_for);
    } else {
      vote_for(given);
    }
  }
}

void AttributeVotes::write(Value given, DataWriter& object) {
  if (given && given.type() != ValueType::table) return object.add("attributes", given);
  if (!given && attributes_.empty()) return;
  object.open_table("attributes");
  for (auto& [name, is_list, ballot] : attributes_) {
    if (!is_list) {
      write_class(*ballot.winner(), name, object);
      continue;
    }
    object.open_list(name);
    for (const Ballot::Candidate& candidate : ballot.ranked()) {
      if (ballot.has_majority(candidate)) write_class(candidate, {}, object);
    }
    object.close();
  }
  for (const Value other : given) {
    if (std::ranges::count(attributes_, other.key(), &Attribute::name) == 0)
      object.add(other.key(), other);
  }
  object.close();
}

}  // namespace penstock
