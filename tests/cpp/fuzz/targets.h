#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/graph_def.h"

// Code that reads untrusted bytes, as libFuzzer and the tests drive it.
namespace shoal::fuzz {

struct Target {
  std::string_view name;
  // Whether the input was accepted. A refusal is no fault; a crash, a hang, a failed Require or an
  // exception is. It opens no socket, and no file outside a scratch folder.
  bool (*run)(std::string_view input);
  // Inputs that it accepts.
  std::vector<std::string> (*seeds)();
  // If set: a variation of the input that knows its structure.
  std::string (*mutate)(std::string_view input, uint32_t seed) = nullptr;
};

extern const Target kCheckpoint;
extern const Target kCluster;
extern const Target kFiles;
extern const Target kGraph;
extern const Target kLink;
extern const Target kParsers;

inline constexpr const Target* kTargets[] = {&kCheckpoint, &kCluster, &kFiles,
                                             &kGraph,      &kLink,    &kParsers};

// Aborts unless `promise` holds.
void Require(bool holds, const char* promise);

// An input's parts lie between marks, so that a part can change its size without harm to the rest.
std::vector<std::string_view> Split(std::string_view input, std::string_view mark);

// Whether the name of an op that reads or writes files occurs in `bytes`.
bool MentionsFileOp(std::string_view bytes);

// Small graphs with loops, branches, variables and queues. The last node of each is its result.
std::vector<GraphDef> SampleGraphs();
// Adds a node of a random op, with fitting inputs, or changes a node.
void Vary(GraphDef& graph, uint32_t seed);

}  // namespace shoal::fuzz
