#include "exec/token_flow.h"

#include <algorithm>

namespace shoal {

// One run of a loop, from its first Enter until its last iteration has ended.
struct LoopRun {
  uint32_t frame = 0;
  Iteration* outer = nullptr;
  uint64_t first_key = 0;
  uint32_t missing_enters = 0;
  int64_t num_started = 0;
  // Oldest first.
  std::vector<Iteration*> open;
  // What every iteration gets.
  std::vector<HeldToken> constants;
  // What the next iteration gets, and whether any of it asks for that iteration.
  std::vector<HeldToken> carried;
  bool wants_iteration = false;
  std::vector<bool> exited;

  // Null once it has given up, or if the loop has none.
  const StraightCode* straight = nullptr;
  // Whether the next iteration waits for the open ones to end, so that the loop can run ahead.
  bool pauses() const { return straight != nullptr && missing_enters == 0; }
};

namespace {

uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// `to` is empty.
[[gnu::always_inline]] inline void Pass(Token& from, Token& to, bool may_move) {
  to.variable = from.variable;
  if (may_move) {
    to.tensor = std::move(from.tensor);
  } else {
    to.tensor = from.tensor;
  }
}

}  // namespace

TokenFlow::TokenFlow(const Program& program)
    : program_(program), ready_(64), spare_iterations_(program.frames.size()) {
  root_.tokens.resize(program.frames[0].num_tokens);
}

TokenFlow::~TokenFlow() = default;

void TokenFlow::Begin(bool shows_every_node) {
  shows_every_node_ = shows_every_node;
  root_.counters = program_.frames[0].counters;
  for (const uint32_t source : program_.sources) PushReady(root_, source, false);
}

int TokenFlow::LiveInputOf(Activation merge) const {
  const Instruction& instruction = program_.instructions[merge.instruction];
  return merge.iteration->counters[instruction.counter].live_token -
         static_cast<int>(instruction.first_token);
}

KeyedUse TokenFlow::KeyedUseOf(Activation end) const {
  KeyedUse use{program_.instructions[end.instruction].operand, end.iteration->key};
  for (const Iteration* at = end.iteration; at->loop != nullptr; at = at->loop->outer)
    use.loops.insert(use.loops.begin(), {program_.frames[at->loop->frame].name, at->index});
  return use;
}

void TokenFlow::GrowReady() {
  const size_t size = ready_.size();
  std::rotate(ready_.begin(), ready_.begin() + static_cast<ptrdiff_t>(next_ready_ & (size - 1)),
              ready_.end());
  ready_.resize(2 * size);
  next_ready_ = 0;
  end_ready_ = size;
}

[[gnu::always_inline]] inline void TokenFlow::PushReady(Iteration& iteration, uint32_t instruction,
                                                        bool is_dead) {
  if (end_ready_ - next_ready_ == ready_.size()) [[unlikely]]
    GrowReady();
  ready_[end_ready_++ & (ready_.size() - 1)] = {&iteration,
                                                instruction | (uint64_t{is_dead} << 32)};
  ++iteration.outstanding;
}

void TokenFlow::Spread(uint32_t producer, Token* outputs, bool is_dead, Iteration& to) {
  // Copied to locals, since a store to a token's type could alias any of them.
  const Instruction& instruction = program_.instructions[producer];
  const uint32_t num_outputs = instruction.num_outputs;
  Counter* const counters = to.counters.data();
  Token* const tokens = to.tokens.data();
  const Wire* const end = program_.wires.data() + instruction.end_wire;
  for (const Wire* next = program_.wires.data() + instruction.first_wire; next != end; ++next) {
    const Wire wire = *next;
    Token* output = wire.token == Wire::kControl ? nullptr : &outputs[wire.output];
    if (wire.to_merge) {
      ArriveAtMerge(*next, output, to);
      continue;
    }
    Counter& counter = counters[wire.counter];
    if (output == nullptr ? is_dead : !output->is_live()) {
      ++counter.dead;
    } else if (output != nullptr) {
      Pass(*output, tokens[wire.token], wire.is_last_use);
    }
    if (--counter.pending == 0) PushReady(to, wire.consumer, counter.dead != 0);
  }
  for (uint32_t i = 0; i < num_outputs; ++i) outputs[i].Reset();
}

void TokenFlow::ArriveAtMerge(const Wire& wire, Token* output, Iteration& to) {
  Counter& counter = to.counters[wire.counter];
  if (counter.pending == Counter::kNone) return;
  if (output == nullptr) {
    --counter.pending;
  } else if (!output->is_live()) {
    ++counter.dead;
  } else if (counter.live_token == Counter::kNone) {
    counter.live_token = wire.token;
    Pass(*output, to.tokens[wire.token], wire.is_last_use);
  }
  if (counter.pending != 0) return;
  const bool is_dead = counter.live_token == Counter::kNone;
  if (is_dead) {
    // A loop variable hears from its Enters in the first iteration, and its back edges after that.
    const Instruction& merge = program_.instructions[wire.consumer];
    const uint32_t back_edges = merge.operand;
    const uint32_t expected =
        back_edges != 0 && to.index != 0 ? back_edges : merge.num_inputs - back_edges;
    if (static_cast<uint32_t>(counter.dead) < expected) return;
  }
  counter.pending = Counter::kNone;
  PushReady(to, wire.consumer, is_dead);
}

void TokenFlow::Complete(Activation node, Token* outputs) {
  const Instruction& instruction = program_.instructions[node.instruction];
  Iteration& iteration = *node.iteration;
  switch (instruction.role) {
    case OpRole::kEnter:
      Enter(node, *outputs);
      break;
    case OpRole::kExit:
      Exit(node, *outputs);
      break;
    case OpRole::kNextIteration:
      Advance(node, *outputs);
      break;
    default:
      Spread(node.instruction, outputs, node.is_dead, iteration);
  }
  Token* inputs = iteration.tokens.data() + instruction.first_token;
  for (uint32_t i = 0; i < instruction.num_inputs; ++i) inputs[i].Reset();
  if (--iteration.outstanding == 0 && iteration.loop != nullptr) RetireIterations(*iteration.loop);
}

void TokenFlow::Enter(Activation node, Token& token) {
  const Instruction& instruction = program_.instructions[node.instruction];
  LoopRun& loop = LoopEnteredFrom(*node.iteration, instruction.operand);
  if (instruction.is_constant_enter) {
    for (Iteration* iteration : loop.open) {
      Token copy = token;
      Spread(node.instruction, &copy, node.is_dead, *iteration);
    }
    loop.constants.push_back({node.instruction, std::exchange(token, {})});
  } else {
    // The first iteration stays open until every Enter has come.
    Spread(node.instruction, &token, node.is_dead, *loop.open.front());
  }
  if (--loop.missing_enters == 0) RetireIterations(loop);
}

void TokenFlow::Exit(Activation node, Token& token) {
  if (node.is_dead) return;
  LoopRun& loop = *node.iteration->loop;
  const uint32_t position = program_.instructions[node.instruction].operand;
  if (loop.exited[position])
    return Fail(node.instruction, "it got a value in more than one iteration");
  loop.exited[position] = true;
  Spread(node.instruction, &token, false, *loop.outer);
}

void TokenFlow::Advance(Activation node, Token& token) {
  LoopRun& loop = *node.iteration->loop;
  const auto next = static_cast<size_t>(node.iteration->index + 1 - loop.open.front()->index);
  if (next == loop.open.size()) {
    loop.wants_iteration |=
        !node.is_dead && program_.instructions[node.instruction].starts_iteration;
    if (!loop.wants_iteration || loop.pauses() ||
        next == program_.frames[loop.frame].parallel_iterations) {
      loop.carried.push_back({node.instruction, std::exchange(token, {})});
      return;
    }
    StartIteration(loop);
  }
  Spread(node.instruction, &token, node.is_dead, *loop.open[next]);
}

LoopRun& TokenFlow::LoopEnteredFrom(Iteration& outer, uint32_t frame) {
  for (LoopRun* loop : outer.inner_loops) {
    if (loop->frame == frame) return *loop;
  }
  if (spare_loops_.empty())
    spare_loops_.push_back(loops_.emplace_back(std::make_unique<LoopRun>()).get());
  LoopRun& loop = *spare_loops_.back();
  spare_loops_.pop_back();
  const FrameLayout& layout = program_.frames[frame];
  loop.frame = frame;
  loop.outer = &outer;
  loop.first_key = Scramble(Scramble(outer.key) + layout.name_hash);
  loop.missing_enters = layout.num_enters;
  loop.num_started = 0;
  loop.straight = shows_every_node_ ? nullptr : layout.straight.get();
  loop.exited.assign(layout.exits.size(), false);
  outer.inner_loops.push_back(&loop);
  ++outer.outstanding;
  StartIteration(loop);
  return loop;
}

void TokenFlow::StartIteration(LoopRun& loop) {
  const FrameLayout& layout = program_.frames[loop.frame];
  std::vector<Iteration*>& spares = spare_iterations_[loop.frame];
  if (spares.empty()) {
    spares.push_back(&iterations_.emplace_back());
    spares.back()->tokens.resize(layout.num_tokens);
  }
  Iteration& iteration = *spares.back();
  spares.pop_back();
  iteration.counters = layout.counters;
  iteration.loop = &loop;
  iteration.index = loop.num_started++;
  iteration.key = loop.first_key + iteration.index;
  loop.open.push_back(&iteration);

  for (const auto& [producer, token] : loop.constants) {
    Token copy = token;
    Spread(producer, &copy, !copy.is_live(), iteration);
  }
  for (auto& [producer, token] : loop.carried)
    Spread(producer, &token, !token.is_live(), iteration);
  loop.carried.clear();
  loop.wants_iteration = false;
}

void TokenFlow::RetireIterations(LoopRun& loop) {
  if (loop.missing_enters != 0) return;
  // Every node has had all its inputs by now, so a retired iteration holds no tokens.
  while (!loop.open.empty() && loop.open.front()->outstanding == 0) {
    spare_iterations_[loop.frame].push_back(loop.open.front());
    loop.open.erase(loop.open.begin());
    if (loop.wants_iteration && !loop.pauses()) StartIteration(loop);
  }
  if (loop.open.empty()) loop.wants_iteration ? paused_.push_back(&loop) : EndLoop(loop);
}

int64_t TokenFlow::RunPausedLoops(int64_t budget) {
  int64_t spent = 0;
  for (LoopRun* loop : paused_) {
    const StraightCode::Progress progress =
        loop->straight->Run(loop->constants, loop->carried, budget / std::ssize(paused_));
    spent += progress.actions;
    loop->num_started += progress.iterations;
    if (progress.gave_up) loop->straight = nullptr;
    StartIteration(*loop);
  }
  paused_.clear();
  return spent;
}

void TokenFlow::EndLoop(LoopRun& loop) {
  Iteration& outer = *loop.outer;
  for (const auto& [producer, token] : loop.carried) {
    if (token.is_live()) Fail(producer, "it got a value after its loop's condition was false");
  }
  const std::vector<uint32_t>& exits = program_.frames[loop.frame].exits;
  for (size_t i = 0; i < exits.size(); ++i) {
    Token dead;
    if (!loop.exited[i]) Spread(exits[i], &dead, true, outer);
  }
  loop.constants.clear();
  loop.carried.clear();
  std::erase(outer.inner_loops, &loop);
  spare_loops_.push_back(&loop);
  if (--outer.outstanding == 0 && outer.loop != nullptr) RetireIterations(*outer.loop);
}

void TokenFlow::Fail(uint32_t instruction, std::string_view what) {
  if (status_.ok())
    status_ = BlameNode(program_.graph[static_cast<int>(instruction)], InvalidArgument(what));
}

}  // namespace shoal
