#include "net/challenge.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <cerrno>

#include "base/bytes.h"
#include "base/errors.h"
#include "base/exit_guard.h"
#include "base/random.h"
#include "net/handshake.h"

namespace shoal {
namespace {

constexpr size_t kNonceBytes = 32;
constexpr size_t kProofBytes = 32;

Status Refusal(std::string_view why) { return {Code::kUnauthenticated, std::string(why)}; }

Status WrongToken() {
  return Refusal("its token is not this process's; give every task and client the same one");
}

std::string NewChallenge() {
  std::string challenge(kChallengeMagic);
  for (size_t made = 0; made < kNonceBytes; made += sizeof(uint64_t))
    PutFixed(challenge, RandomId());
  return challenge;
}

Result<size_t> ChallengeSize(std::string_view bytes) {
  if (kChallengeMagic.starts_with(bytes.substr(0, kChallengeMagic.size())))
    return kChallengeMagic.size() + kNonceBytes;
  return Refusal(
      "this process has a token, and the other end has none or is stock TensorFlow; set the same "
      "SHOAL_TOKEN or SHOAL_TOKEN_FILE for every task and client");
}

// A gRPC server starts with a short frame, whose length begins with a zero byte.
Result<size_t> ListenersChallengeSize(std::string_view bytes) {
  if (bytes.starts_with('\0')) return Unimplemented("it speaks gRPC, as stock TensorFlow does");
  return ChallengeSize(bytes);
}

Result<size_t> ProofSize(std::string_view /*bytes*/) { return kProofBytes; }

std::string Proof(const std::string& token, std::string_view role, const std::string& challenges) {
  // OpenSSL frees its state at exit. From then on a proof is random, and so matches no other.
  const ExitGuard guard;
  if (!guard.is_held()) {
    std::string random;
    while (random.size() < kProofBytes) PutFixed(random, RandomId());
    return random;
  }
  const std::string message = StrCat(role, challenges);
  std::string proof(kProofBytes, '\0');
  SHOAL_CHECK(HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
                   reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                   reinterpret_cast<unsigned char*>(proof.data()), nullptr) != nullptr);
  return proof;
}

bool IsRight(const std::string& proof, const std::string& expected) {
  return CRYPTO_memcmp(proof.data(), expected.data(), kProofBytes) == 0;
}

// If the other side has gone, the next read says so.
void Say(const WaitableSocket& socket, const std::string& bytes) {
  SendOpening(socket.descriptor(), bytes).IgnoreError();
}

}  // namespace

void ChallengeListener(const std::shared_ptr<WaitableSocket>& socket, const std::string& token,
                       TimePoint deadline, const std::function<void(Status)>& done) {
  const std::string ours = NewChallenge();
  Say(*socket, ours);
  ReceiveOpening(socket, deadline, ListenersChallengeSize, [=](const Result<std::string>& theirs) {
    if (!theirs.ok()) return done(theirs.status());
    // TCP lets a socket connect to itself, if it is lent the very port that it calls.
    if (*theirs == ours) return done(Unavailable(ErrorText(ECONNREFUSED)));
    const std::string both = ours + *theirs;
    Say(*socket, Proof(token, "caller", both));
    ReceiveOpening(socket, deadline, ProofSize, [=](const Result<std::string>& proof) {
      if (!proof.ok()) return done(proof.status());
      done(IsRight(*proof, Proof(token, "listener", both)) ? OkStatus() : WrongToken());
    });
  });
}

void ChallengeCaller(const std::shared_ptr<WaitableSocket>& socket, const std::string& token,
                     TimePoint deadline, const std::function<void(Status)>& done) {
  ReceiveOpening(socket, deadline, ChallengeSize, [=](const Result<std::string>& theirs) {
    // It also tells a caller without a token why it is refused.
    const std::string ours = NewChallenge();
    Say(*socket, ours);
    if (!theirs.ok()) return done(theirs.status());
    const std::string both = *theirs + ours;
    ReceiveOpening(socket, deadline, ProofSize, [=](const Result<std::string>& proof) {
      if (!proof.ok()) return done(proof.status());
      const bool is_right = IsRight(*proof, Proof(token, "caller", both));
      Say(*socket, is_right ? Proof(token, "listener", both) : std::string(kProofBytes, '\0'));
      done(is_right ? OkStatus() : WrongToken());
    });
  });
}

}  // namespace shoal
