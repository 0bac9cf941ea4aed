#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/data.hpp"

namespace penstock {

/// What one track has been called, with older votes counting less.
class Ballot {
 public:
  struct Candidate {
    double mean_score() const { return score_sum / votes; }

    std::string label;
    double votes = 0;
    double score_sum = 0;
  };

  /// Before the votes of one item. Those of earlier items keep this share of their weight.
  void open_round(double kept_share);
  void vote(std::string_view label, double score);

  /// The one with the greatest sum of scores. Null if there has been no vote.
  const Candidate* winner() const;
  /// Whether it has had a vote in at least half of the rounds.
  bool has_majority(const Candidate& candidate) const { return 2 * candidate.votes >= rounds_; }
  /// The best mean score first.
  const std::vector<Candidate>& ranked();

 private:
  std::vector<Candidate> candidates_;
  double rounds_ = 0;
};

/// The votes on one track's `attributes`.
class AttributeVotes {
 public:
  /// `attributes` is an object's table. An attribute that it lacks keeps its votes.
  void vote(Value attributes, double kept_share);
  /// Adds `attributes` to an open object, unless there are none. What in `given` is neither a label
  /// with a score nor a list of those is passed on as it is.
  void write(Value given, DataWriter& object);

 private:
  struct Attribute {
    std::string name;
    bool is_list = false;
    Ballot ballot;
  };

  std::vector<Attribute> attributes_;
};

}  // namespace penstock
