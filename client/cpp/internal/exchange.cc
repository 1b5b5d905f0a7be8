// Places each of a call's tensors: in the message, in chunks or in shared memory.
#include "tilewire/client/internal/exchange.h"

#include <algorithm>
#include <future>
#include <utility>

#include "tilewire/client/internal/copy.h"
#include "tilewire/client/internal/transfer.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/codec.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::internal {
namespace {

// Refusing a call costs a server most of what receiving its operands does. So one that is busy is
// asked before it is sent this many bytes.
constexpr int64_t kMinBytesWorthAsking = int64_t{128} << 10;
constexpr std::chrono::seconds kRegistrationTimeout(2);

// The server writes over the socket without gaps, so a gapped `out` is asked for in its axes'
// order.
ResultLayout DenseLayout(const Download& download) {
  if (!download.out) return download.layout;
  if (!HasGaps(*download.out)) return LayoutOf(*download.out);
  const Dims axes = AxesByStride(*download.out);
  if (std::ranges::is_sorted(axes)) return RowMajorLayout{};
  return OrderedLayout{axes};
}

absl::Status CheckFits(const Download& download, const TensorSpec& result) {
  const std::optional<Tensor>& out = download.out;
  if (!out || (out->dtype() == result.dtype && out->shape() == result.shape())) {
    return absl::OkStatus();
  }
  return Invalid("out is ", Name(out->dtype()), " ", ToString(out->shape()), " but ", download.name,
                 " is ", Name(result.dtype), " ", ToString(result.shape()));
}

// The caller's memory is lent to gRPC, which may hold on to it a moment longer than the call lasts.
class BorrowedMemory {
 public:
  BorrowedMemory() = default;
  BorrowedMemory(const BorrowedMemory&) = delete;
  BorrowedMemory& operator=(const BorrowedMemory&) = delete;
  ~BorrowedMemory() {
    if (!token_) return;
    token_.reset();
    returned_.wait();
  }

  const std::shared_ptr<const void>& token() {
    if (!token_) {
      auto promise = std::make_shared<std::promise<void>>();
      returned_ = promise->get_future();
      token_ = std::shared_ptr<const void>(this, [promise](const void*) { promise->set_value(); });
    }
    return token_;
  }

 private:
  std::shared_ptr<const void> token_;
  std::future<void> returned_;
};

class Attempt {
 public:
  Attempt(Request& request, const Route& route)
      : request_(request), route_(route), socket_(route.socket) {}

  absl::StatusOr<Reply> Run() {
    for (Upload& upload : request_.uploads) TW_RETURN_IF_ERROR(Place(upload));
    for (const Download& download : request_.downloads) TW_RETURN_IF_ERROR(Place(download));
    if (absl::Status status = Transfer(); !status.ok()) {
      // A refusal by the server is its last word. After anything else it may still be at work.
      if (ReasonOf(status).empty()) std::ranges::for_each(regions_, &Region::Retire);
      return status;
    }
    for (const Download& download : request_.downloads) TW_RETURN_IF_ERROR(Deliver(download));
    if (!regions_.empty()) reply_.transport = Transport::kSharedMemory;
    return std::move(reply_);
  }

 private:
  absl::Status Place(const Upload& upload) {
    upload.message->set_keep(upload.keep);
    if (socket_ && (Share(upload) || Stage(upload))) return absl::OkStatus();
    if (!HasGaps(upload.elements)) {
      Attach(upload.elements, nullptr, upload.message);
      return absl::OkStatus();
    }
    TW_ASSIGN_OR_RETURN(const Block block, AllocateBlock(CompactBytes(upload.elements)));
    Attach(CopyCompactly(upload.elements, block), block.owner, upload.message);
    return absl::OkStatus();
  }

  // Bytes without an `owner` are the caller's.
  void Attach(const Tensor& tensor, const std::shared_ptr<const void>& owner, v1::Tensor* message) {
    DescribeElements(tensor, message);
    const std::span<const std::byte> bytes = tensor.storage();
    upload_bytes_ += std::ssize(bytes);
    if (std::ssize(bytes) < wire::kMinPayloadBytes) {
      message->mutable_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return;
    }
    message->mutable_streamed()->set_id(payloads_.size());
    message->mutable_streamed()->set_size(std::ssize(bytes));
    payloads_.emplace_back(bytes, owner ? owner : borrowed_.token());
  }

  // An operand that already lies in shared memory.
  bool Share(const Upload& upload) {
    const std::span<std::byte> bytes = upload.elements.storage();
    std::optional<v1::SharedRange> range = Register(route_.memory.Find(bytes), bytes);
    if (!range) return false;
    DescribeElements(upload.elements, upload.message);
    *upload.message->mutable_shared() = *std::move(range);
    return true;
  }

  // An operand that is worth copying there.
  bool Stage(const Upload& upload) {
    const std::optional<Staging> staging = StagingFor(CompactBytes(upload.elements));
    if (!staging) return false;
    DescribeElements(CopyCompactly(upload.elements, staging->block), upload.message);
    *upload.message->mutable_shared() = staging->range;
    return true;
  }

  absl::Status Place(const Download& download) {
    if (download.spec) TW_RETURN_IF_ERROR(CheckFits(download, *download.spec));
    TW_RETURN_IF_ERROR(AskForLayout(download));
    if (!download.spec || request_.names_model()) {
      guessing_ = true;
      return absl::OkStatus();
    }
    const DType dtype = download.spec->dtype;
    const Dims& shape = download.spec->shape();
    const ResultLayout layout = DenseLayout(download);
    TW_ASSIGN_OR_RETURN(const ResultSpec result, LayOut(dtype, shape, layout));
    if (socket_ && Share(download)) return absl::OkStatus();
    if (const std::optional<Staging> staging = StagingFor(result.bytes)) {
      *download.message->mutable_shared() = staging->range;
      reply_.results.emplace(
          download.name, Tensor(dtype, shape, layout, staging->block.bytes, staging->block.owner));
    } else {
      download_bytes_ += result.bytes;
    }
    return absl::OkStatus();
  }

  // An `out` that lies in shared memory, where the server can leave gaps.
  bool Share(const Download& download) {
    if (!MayWriteInPlace(download)) return false;
    const Tensor& out = *download.out;
    std::optional<v1::SharedRange> range =
        Register(route_.memory.Find(out.storage()), out.storage());
    if (!range) return false;
    *download.message = wire::ToResultOptions(out.shape(), LayoutOf(out));
    *download.message->mutable_shared() = *std::move(range);
    reply_.results.emplace(download.name, out);
    return true;
  }

  // An operand must stay whole until the call has succeeded, since a retry sends it again.
  bool MayWriteInPlace(const Download& download) const {
    return download.out && std::ranges::none_of(request_.uploads, [&](const Upload& upload) {
             return Overlap(upload.elements, *download.out);
           });
  }

  struct Staging {
    Block block;
    v1::SharedRange range;
  };

  std::optional<Staging> StagingFor(int64_t size) {
    if (!socket_ || size < kMinStagedBytes) return std::nullopt;
    const std::shared_ptr<Region> region = route_.memory.Stage(size);
    if (!region) return std::nullopt;
    const std::span<std::byte> bytes = region->bytes().first(size);
    std::optional<v1::SharedRange> range = Register(region, bytes);
    if (!range) return std::nullopt;
    return Staging{{bytes, region}, *std::move(range)};
  }

  // Nothing if there is no region or the server does not take it, which leaves the socket.
  std::optional<v1::SharedRange> Register(const std::shared_ptr<Region>& region,
                                          std::span<const std::byte> bytes) {
    if (!region || !socket_) return std::nullopt;
    absl::StatusOr<std::string> id =
        region->IdAt(socket_, route_.context.Within(kRegistrationTimeout));
    if (absl::IsUnavailable(id.status())) {
      socket_ = nullptr;
      if (!route_.context.HasExpired()) route_.replica.SetSharedSocket("");
    }
    if (!id.ok()) return std::nullopt;
    regions_.push_back(region);
    v1::SharedRange range;
    range.set_region(*std::move(id));
    range.set_offset(bytes.data() - region->bytes().data());
    range.set_size(std::ssize(bytes));
    return range;
  }

  absl::Status Transfer() {
    const auto receive = [this](const std::string& name, const v1::Tensor& message, int64_t size) {
      return Receive(name, message, size);
    };
    const int64_t bytes = upload_bytes_ + download_bytes_ + (guessing_ ? request_.result_bytes : 0);
    const int64_t threshold = std::min(route_.stream_threshold, wire::kMaxMessageBytes / 2);
    const bool ask_first = upload_bytes_ >= kMinBytesWorthAsking && route_.replica.IsBusy();
    if (!request_.must_stream && !ask_first && bytes <= threshold) {
      return TransferUnary(request_.header, payloads_, route_, receive, reply_);
    }
    reply_.transport = Transport::kStream;
    return TransferStream(request_.header, payloads_, ask_first, route_, receive, reply_);
  }

  // The place for the bytes of a result that comes over the socket.
  absl::StatusOr<std::span<std::byte>> Receive(const std::string& name, const v1::Tensor& message,
                                               int64_t size) {
    const auto asked = std::ranges::find(request_.downloads, name, &Download::name);
    const bool is_asked = asked != request_.downloads.end();
    if (!is_asked && !request_.names_model()) return BadReply("nothing asked for " + name);
    const Download plain = {};
    const Download* download = is_asked ? &*asked : &plain;
    const absl::StatusOr<TensorSpec> spec = wire::StoredSpec(message);
    if (!spec.ok()) return BadReply(spec.status().message());
    TW_RETURN_IF_ERROR(CheckFits(*download, *spec));

    const bool in_place = MayWriteInPlace(*download) && !HasGaps(*download->out);
    TW_ASSIGN_OR_RETURN(Tensor result, in_place ? *download->out
                                                : Tensor::Allocate(spec->dtype, spec->shape(),
                                                                   DenseLayout(*download)));
    const std::span<std::byte> storage = result.storage();
    if (std::ssize(storage) != size) {
      return BadReply(absl::StrCat(name, " has ", size, " bytes but needs ", storage.size()));
    }
    reply_.results.insert_or_assign(name, std::move(result));
    return storage;
  }

  absl::Status Deliver(const Download& download) {
    const auto result = reply_.results.find(download.name);
    if (result == reply_.results.end()) return BadReply(download.name + " is missing");
    if (!download.out) return absl::OkStatus();
    if (result->second.data() != download.out->data()) CopyElements(result->second, *download.out);
    result->second = *download.out;
    return absl::OkStatus();
  }

  Request& request_;
  const Route& route_;
  SharedSocket socket_;      // Null once it has failed to answer.
  BorrowedMemory borrowed_;  // Outlives the payloads.
  wire::Payloads payloads_;
  std::vector<std::shared_ptr<Region>> regions_;
  int64_t upload_bytes_ = 0;  // Over the socket.
  int64_t download_bytes_ = 0;
  bool guessing_ = false;  // The size of some result is unknown.
  Reply reply_;
};

}  // namespace

void ResetPlacement(Request& request) {
  for (const Upload& upload : request.uploads) {
    DescribeElements(upload.elements, upload.message);
    upload.message->clear_storage();
    upload.message->clear_keep();
  }
  for (const Download& download : request.downloads) download.message->Clear();
}

absl::Status AskForLayout(const Download& download) {
  const ResultLayout layout = DenseLayout(download);
  DimSpan shape;
  if (std::holds_alternative<OrderedLayout>(layout)) {
    shape = download.out ? download.out->shape() : download.spec.value().shape();
    TW_RETURN_IF_ERROR(LayOut(DType::kInt8, shape, layout).status());
  }
  *download.message = wire::ToResultOptions(shape, layout);
  return absl::OkStatus();
}

absl::StatusOr<Reply> Exchange(Request& request, const Route& route) {
  return Attempt(request, route).Run();
}

}  // namespace tilewire::internal
