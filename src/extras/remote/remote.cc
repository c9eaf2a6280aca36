#include "shoal/remote.h"

#include <algorithm>
#include <optional>

#include "base/errors.h"
#include "extras/remote/attachment.h"
#include "extras/remote/lower.h"
#include "extras/remote/values.h"
#include "net/address.h"
#include "tensor/storage.h"

namespace shoal::remote {
namespace {

using Kind = Order::Kind;

constexpr std::string_view kThisBuffer = "the buffer";
constexpr std::string_view kThisExecutable = "the executable";

std::string AddressOf(std::string_view target) {
  constexpr std::string_view kScheme = "grpc://";
  if (target.empty()) return "";
  if (target.starts_with(kScheme)) target.remove_prefix(kScheme.size());
  return ToString(Address::Parse(target).ValueOrThrow());
}

}  // namespace

namespace detail {

// Keeps one handle alive on the server.
class Claim {
 public:
  explicit Claim(std::shared_ptr<Attachment> attachment)
      : attachment_(std::move(attachment)), handle_(attachment_->NewHandle()) {}
  Claim(const Claim&) = delete;
  ~Claim() { attachment_->Release(handle_); }

  Handle handle() const { return handle_; }

 private:
  const std::shared_ptr<Attachment> attachment_;
  const Handle handle_;
};

// What is behind a Buffer or an Executable. A call holds a copy until its order is sent, so that
// no release can get ahead of that.
struct Held {
  static Held New(const std::shared_ptr<Attachment>& attachment, size_t count) {
    Held held = {attachment};
    for (size_t i = 0; i < count; ++i) held.claims.push_back(std::make_shared<Claim>(attachment));
    return held;
  }

  // `what` names `other` in a message.
  void Append(const Held& other, std::string_view what) {
    attachment->CheckSame(*other.attachment, what);
    claims.insert(claims.end(), other.claims.begin(), other.claims.end());
  }

  std::vector<Handle> Handles() const {
    std::vector<Handle> handles;
    handles.reserve(claims.size());
    for (const auto& claim : claims) handles.push_back(claim->handle());
    return handles;
  }

  Answer Ask(Kind kind) const { return attachment->Ask({kind, Handles()}); }

  std::shared_ptr<Attachment> attachment;
  std::vector<std::shared_ptr<const Claim>> claims;
};

class Deletable {
 public:
  explicit Deletable(Held held) : held_(std::move(held)) {}

  // `what` names it in the message.
  Held Get(std::string_view what) const {
    if (const auto held = held_.Lock(); held->has_value()) return **held;
    throw Error(FailedPrecondition(what, " has been deleted"));
  }
  bool is_deleted() const { return !held_.Lock()->has_value(); }
  void Delete() {
    std::optional<Held> released;
    released.swap(*held_.Lock());
  }

 private:
  Guarded<std::optional<Held>> held_;
};

struct BufferState {
  BufferState(Type type, Held held) : type(std::move(type)), handle(std::move(held)) {}

  const Type type;
  Deletable handle;
};

struct ExecutableState {
  ExecutableState(const Computation& computation, Held held)
      : name(computation.name()),
        parameters(computation.parameter_types()),
        result(computation.result_type()),
        handle(std::move(held)) {}

  const std::string name;
  const std::vector<Type> parameters;
  const Type result;
  Deletable handle;
};

struct ClientState {
  struct Current {
    std::shared_ptr<Attachment> attachment;
    bool is_closed = false;
  };

  // The attachment for new work: a new one if the last was lost.
  std::shared_ptr<Attachment> Attach() {
    const Current before = *current.Lock();
    if (before.is_closed) throw Error(ClientClosed());
    if (!before.attachment->connection().is_lost()) return before.attachment;
    const auto fresh = std::make_shared<Attachment>(address, options, /*waits_for_server=*/false);
    auto now = current.Lock();
    if (!now->is_closed && now->attachment == before.attachment) now->attachment = fresh;
    return now->attachment;
  }

  std::string address;
  ClientOptions options;
  Guarded<Current> current;
};

}  // namespace detail

using detail::Held;

const Type& Buffer::type() const { return state_->type; }
void Buffer::Wait() const { state_->handle.Get(kThisBuffer).Ask(Kind::kAwait); }
void Buffer::Delete() const { state_->handle.Delete(); }
bool Buffer::is_deleted() const { return state_->handle.is_deleted(); }

Value Buffer::Download() const {
  std::vector<Tensor> arrays = state_->handle.Get(kThisBuffer).Ask(Kind::kDownload).arrays;
  const auto fits = [](const Tensor& array, const Type& type) {
    return array.dtype() == type.dtype() && array.shape() == type.shape();
  };
  if (!std::ranges::equal(arrays, ArrayTypesOf(type()), fits))
    throw Error(Internal("what the server sent is not ", type()));
  for (Tensor& array : arrays) array = KeepInput(std::move(array));
  std::span<Tensor> rest = arrays;
  return AssembleValue(type(), rest);
}

std::vector<Buffer> Buffer::Destructure() const {
  const Held whole = state_->handle.Get(kThisBuffer);
  whole.attachment->Check();
  std::vector<Buffer> parts;
  auto next = whole.claims.begin();
  for (const Type& element : type().elements()) {
    const auto first = std::exchange(next, next + static_cast<ptrdiff_t>(CountArrays(element)));
    parts.push_back(Buffer(
        std::make_shared<detail::BufferState>(element, Held{whole.attachment, {first, next}})));
  }
  return parts;
}

const std::vector<Type>& Executable::parameter_types() const { return state_->parameters; }
const Type& Executable::result_type() const { return state_->result; }
void Executable::Wait() const { state_->handle.Get(kThisExecutable).Ask(Kind::kAwait); }
void Executable::Delete() const { state_->handle.Delete(); }
bool Executable::is_deleted() const { return state_->handle.is_deleted(); }

Buffer Executable::Execute(const std::vector<Buffer>& arguments) const {
  Held inputs = state_->handle.Get(kThisExecutable);
  const std::vector<Type>& parameters = state_->parameters;
  if (arguments.size() != parameters.size()) {
    throw Error(InvalidArgument("'", state_->name, "' takes ", parameters.size(),
                                " arguments, not ", arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string what = StrCat("argument ", i, " of '", state_->name, "'");
    if (arguments[i].type() != parameters[i])
      throw Error(
          InvalidArgument(what, " must be ", parameters[i], ", but is ", arguments[i].type()));
    inputs.Append(arguments[i].state_->handle.Get(what), what);
  }
  Held results = Held::New(inputs.attachment, CountArrays(state_->result));
  inputs.attachment->Tell({Kind::kExecute, inputs.Handles(), results.Handles()});
  return Buffer(std::make_shared<detail::BufferState>(state_->result, std::move(results)));
}

Client::Client(const std::string& target, ClientOptions options)
    : state_(std::make_shared<detail::ClientState>()) {
  state_->address = AddressOf(target);
  state_->options = std::move(options);
  if (!state_->address.empty() && !state_->options.link)
    state_->options.link = shoal::ClientOptions::FromEnvironment();
  auto attachment =
      std::make_shared<Attachment>(state_->address, state_->options, /*waits_for_server=*/true);
  state_->current.Lock()->attachment = std::move(attachment);
}

std::string Client::task() const {
  return state_->current.Lock()->attachment->connection().peer().task;
}

std::string Client::link() const {
  return std::string(ToString(state_->current.Lock()->attachment->connection().link().kind()));
}

Buffer Client::Upload(const Value& value) const {
  std::vector<Tensor> arrays = ArraysOf(value);
  // The owner of borrowed elements may change them once this returns.
  for (Tensor& array : arrays) array = KeepInput(std::move(array));
  Held held = Held::New(state_->Attach(), arrays.size());
  held.attachment->Tell(
      {.kind = Kind::kUpload, .results = held.Handles(), .arrays = std::move(arrays)});
  return Buffer(std::make_shared<detail::BufferState>(value.type(), std::move(held)));
}

Buffer Client::MakeTuple(const std::vector<Buffer>& elements) const {
  Held held = {state_->Attach()};
  std::vector<Type> types;
  for (const Buffer& element : elements) {
    const std::string what = StrCat("element ", types.size(), " of the tuple");
    held.Append(element.state_->handle.Get(what), what);
    types.push_back(element.type());
  }
  return Buffer(
      std::make_shared<detail::BufferState>(Type::Tuple(std::move(types)), std::move(held)));
}

Executable Client::Compile(const Computation& computation) const {
  Held held = Held::New(state_->Attach(), 1);
  held.attachment->Tell(
      {.kind = Kind::kCompile, .results = held.Handles(), .source = Lower(computation)});
  return Executable(std::make_shared<detail::ExecutableState>(computation, std::move(held)));
}

Usage Client::GetUsage() const { return state_->Attach()->Ask({Kind::kAwait}).usage; }

void Client::Close() const {
  const std::shared_ptr<Attachment> attachment = [&] {
    auto current = state_->current.Lock();
    current->is_closed = true;
    return current->attachment;
  }();
  attachment->Close();
}

}  // namespace shoal::remote
