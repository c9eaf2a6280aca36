// Tensors that a peer reads from the sender's memory: in shared memory, and through a socket.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/buffer_pool.h"
#include "base/shared_block.h"
#include "link/fixtures.h"
#include "net/handshake.h"
#include "state/variable.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

using std::chrono::milliseconds;

class LoanTest : public ::testing::Test {
 protected:
  Frame Pass(std::vector<Tensor> tensors) {
    EXPECT_TRUE(IsOk(pair_.ours->Send({"", std::move(tensors)})));
    // The loan must be the caller's alone, and the reader may hold on until its next frame.
    EXPECT_TRUE(IsOk(pair_.ours->Send({})));
    Frame frame = received_->Next();
    received_->Next();
    return frame;
  }

  // The permissions of the shared mapping that holds `data`, or "" if there is none.
  static std::string MappingAt(const void* data) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (std::stoull(line, nullptr, 16) == reinterpret_cast<uintptr_t>(data) &&
          line.find("memfd:shoal") != std::string::npos) {
        return line.substr(line.find(' ') + 1, 4);
      }
    }
    return "";
  }

  const LinkPair pair_{LinkKind::kSharedMemory};
  const std::shared_ptr<Recorder> sender_ = Recorder::On(*pair_.ours);
  const std::shared_ptr<Recorder> received_ = Recorder::On(*pair_.theirs);
  const Tensor floats_ = Patterned(DType::kFloat32, 1'000'000);
};

TEST_F(LoanTest, FloatsAreBorrowedReadOnlyAndIntegersCopied) {
  const Frame frame =
      Pass({floats_, Patterned(DType::kInt64, 1'000'000), Patterned(DType::kBool, 1'000'000)});
  EXPECT_TRUE(frame.tensors.at(0).IsBorrowed());
  EXPECT_EQ(MappingAt(frame.tensors.at(0).raw()), "r--s");
  EXPECT_TRUE(frame.tensors.at(1).IsExclusive());
  EXPECT_TRUE(frame.tensors.at(2).IsExclusive());
}

TEST_F(LoanTest, ASegmentIsReusedOnceItsLastViewHasGone) {
  Tensor view = Pass({floats_}).tensors.at(0).Rows(0, 100);
  const void* first = view.raw();
  EXPECT_NE(Pass({floats_}).tensors.at(0).raw(), first);
  view.Reset();
  EXPECT_EQ(Pass({floats_}).tensors.at(0).raw(), first);
}

TEST_F(LoanTest, AnIdleSegmentIsUnmapped) {
  const void* segment = Pass({floats_}).tensors.at(0).raw();
  EXPECT_EQ(MappingAt(segment), "r--s");
  WaitUntil([&] {
    std::this_thread::sleep_for(milliseconds(100));
    return MappingAt(segment).empty();
  });
  EXPECT_TRUE(Identical(Pass({floats_}).tensors.at(0), floats_));
}

class SharedVariableTest : public LoanTest {
 protected:
  static constexpr int64_t kSize = 300'000;

  SharedVariableTest() {
    VariableCell::UpdateLock({&variable_}).Assign(Tensor::Zeros(DType::kFloat32, {kSize}));
    for (int i = 0; i < 3; ++i) ReadByPeer();
  }

  Tensor Read() { return variable_.Read(DType::kFloat32).ValueOrThrow(); }
  Tensor ReadByPeer() { return Pass({Read()}).tensors.at(0); }
  // Returns where it wrote.
  const void* Fill(float value) {
    VariableCell::UpdateLock lock({&variable_});
    std::ranges::fill(lock.Mutable().mutable_values<float>(), value);
    return lock.value().raw();
  }
  static bool IsAll(const Tensor& tensor, float value) {
    return std::ranges::count(tensor.values<float>(), value) == tensor.size();
  }

  VariableCell variable_;
};

TEST_F(SharedVariableTest, APeerReadsItWithoutACopyAndUpdatesStayInPlace) {
  const void* home = Read().raw();
  EXPECT_EQ(MappingAt(home), "rw-s");
  EXPECT_EQ(Fill(1), home);
  const Tensor first = ReadByPeer();
  EXPECT_TRUE(IsAll(first, 1));
  EXPECT_EQ(MappingAt(first.raw()), "r--s");
  EXPECT_EQ(ReadByPeer().raw(), first.raw());
  EXPECT_EQ(Pass({Read().Rows(7, kSize)}).tensors.at(0).raw(), first.data<float>() + 7);
}

TEST_F(SharedVariableTest, AnUpdateLeavesEveryLoanAsItWas) {
  const void* home = Read().raw();
  Tensor first = ReadByPeer();
  Tensor second = ReadByPeer();
  first.Reset();
  EXPECT_NE(Fill(1), home);
  EXPECT_TRUE(IsAll(second, 0));
  const Tensor third = ReadByPeer();
  second.Reset();
  EXPECT_EQ(Fill(2), home);
  EXPECT_TRUE(IsAll(third, 1));
  EXPECT_TRUE(IsAll(ReadByPeer(), 2));
}

TEST_F(SharedVariableTest, AnUpdateLeavesALocalReadAsItWas) {
  const Tensor read = Read();
  Fill(1);
  EXPECT_TRUE(IsAll(read, 0));
  EXPECT_FALSE(read.IsExclusive());
}

TEST_F(SharedVariableTest, ALoanOutlivesItsLink) {
  const Tensor lent = ReadByPeer();
  pair_.ours->Close();
  received_->WaitUntilClosed().IgnoreError();
  const void* home = Fill(1);
  EXPECT_EQ(Fill(2), home);
  EXPECT_TRUE(IsAll(lent, 0));
}

TEST_F(SharedVariableTest, ASparseUpdateTakesItOutOfSharedMemoryForGood) {
  VariableCell::UpdateLock({&variable_}).MutableForSparseUpdate();
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(IsAll(ReadByPeer(), 0));
  EXPECT_EQ(TensorStorage::BlockOf(Read()), nullptr);
}

TEST_F(SharedVariableTest, ItCountsAgainstTheMemoryLimit) {
  const size_t before = HeldBufferBytes() - IdleBufferBytes();
  VariableCell::UpdateLock({&variable_}).Assign(Tensor::Scalar(0.0F));
  EXPECT_EQ(before - (HeldBufferBytes() - IdleBufferBytes()), kSize * sizeof(float));
}

TEST_F(SharedVariableTest, NeitherSideOfAForkMayWriteToIt) {
  const Tensor read = Read();
  const std::shared_ptr<SharedBlock> block = TensorStorage::BlockOf(read);
  ASSERT_TRUE(block->MayBeWritten());
  const pid_t child = fork();
  if (child == 0) _exit(!block->MayBeWritten() && block->is_inherited() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_FALSE(block->MayBeWritten());
}

TEST(WritingInPlace, AFrameIsNeverCompleteWithoutAReceipt) {
  const ScopedVariable timeout("SHOAL_PEER_TIMEOUT", "1");
  TestTask task;
  const RawSocket socket = RawSocket::ConnectTo(task.address());
  socket.Write(Encode({.peer_timeout = std::chrono::seconds(15)}));
  const std::shared_ptr<Link> link = task.NextLink();
  Recorder::On(*link);
  Tensor tensor = Tensor::Zeros(DType::kUInt8, {6'000'000});
  const std::string ending = "the last bytes!";
  std::ranges::copy(ending, tensor.mutable_values<uint8_t>().last(ending.size()).begin());
  ASSERT_TRUE(IsOk(link->Send({"", {tensor}})));
  ASSERT_TRUE(IsOk(link->Send({"a later frame"})));

  const std::string stream = socket.ReadUntilClosed();
  const size_t at = stream.find("the last bytes");
  ASSERT_NE(at, std::string::npos);
  EXPECT_EQ(stream.find('!', at), std::string::npos);
  EXPECT_EQ(stream.find("a later frame"), std::string::npos);
  WaitUntil([&] { return tensor.IsExclusive(); });
}

TEST(WritingInPlace, ATensorMayBeOverwrittenAsSoonAsTheLinkLetsGo) {
  const LinkPair pair(LinkKind::kTcp);
  const std::array ends = {pair.ours, pair.theirs};
  const std::array received = {Recorder::On(*pair.theirs), Recorder::On(*pair.ours)};
  constexpr size_t kBytes = 5'000'004;
  for (int seed = 0; seed < 4; ++seed) {
    Tensor tensor = Patterned(DType::kFloat32, kBytes, seed);
    for (const auto& end : ends) ASSERT_TRUE(IsOk(end->Send({"", {tensor}})));
    WaitUntil([&] { return tensor.IsExclusive(); });
    std::ranges::fill(tensor.mutable_values<float>(), 0.0F);
    for (const auto& end : received) {
      EXPECT_TRUE(Identical(end->Next().tensors.at(0), Patterned(DType::kFloat32, kBytes, seed)));
    }
  }
}

}  // namespace
}  // namespace shoal
