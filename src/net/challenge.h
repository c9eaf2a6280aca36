#pragma once

#include <functional>
#include <memory>
#include <string>

#include "net/network_thread.h"

// Two ends prove that they know one token, before either reads anything else from the other:
//
//   caller:    kChallengeMagic, a random nonce
//   listener:  kChallengeMagic, a random nonce
//   caller:    HMAC-SHA256(token, "caller" + both nonces)
//   listener:  HMAC-SHA256(token, "listener" + both nonces), or zeros if the caller's was wrong
//
// The listener proves last, so a stranger gets nothing to test guesses against. Call these on the
// network thread. They fail with kUnauthenticated, or with kUnavailable if the other side leaves.

namespace shoal {

void ChallengeListener(const std::shared_ptr<WaitableSocket>& socket, const std::string& token,
                       TimePoint deadline, const std::function<void(Status)>& done);
void ChallengeCaller(const std::shared_ptr<WaitableSocket>& socket, const std::string& token,
                     TimePoint deadline, const std::function<void(Status)>& done);

}  // namespace shoal
