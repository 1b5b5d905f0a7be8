// Boost.Beast parses the requests and writes the replies' headers. The limits and waiting are here.
#include "tilewire/server/http/connection.h"

#include <algorithm>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"

namespace tilewire::server {
namespace {

namespace http = boost::beast::http;

// A request's line and headers. The buffer also bounds a chunk's header, and the trailers.
constexpr uint32_t kLargestHeaders = 16 * kKiB;
constexpr size_t kBufferBytes = 64 * kKiB;

// How long a caller may go on sending a body that has been refused.
constexpr std::chrono::seconds kLongestLinger(5);

constexpr Clock::time_point kNever = Clock::time_point::max();

size_t ReceiveSome(Socket& socket, boost::beast::flat_buffer& received,
                   Clock::time_point deadline) {
  const boost::asio::mutable_buffer room = received.prepare(kBufferBytes - received.size());
  const size_t count =
      socket.ReadSome({static_cast<std::byte*>(room.data()), room.size()}, deadline);
  received.commit(count);
  return count;
}

// One request with its reply.
class HttpExchange final : public HttpRequest {
 public:
  HttpExchange(Socket& socket, boost::beast::flat_buffer& received, OpenCalls& open_calls,
               const Options& options)
      : socket_(socket), received_(received), open_calls_(open_calls), options_(options) {
    parser_.header_limit(kLargestHeaders);
    parser_.body_limit(static_cast<uint64_t>(options.limits.max_message_size));
  }

  // Says whether the connection can carry another request.
  bool Serve(const HttpHandler& handler, bool is_last) {
    const std::optional<HttpReply> refusal = ReadHeaders();
    open_call_ = open_calls_.Open([this](const absl::Status&) { socket_.StopWaiting(); });
    const absl::Cleanup close = [this] { open_calls_.Close(open_call_); };
    const HttpReply reply = refusal ? *refusal : handler(*this);
    const bool stays_open =
        !is_last && !refusal && parser_.is_done() && parser_.keep_alive() && !open_call_->stalled();
    return Send(reply, stays_open) && stays_open;
  }

  std::string_view method() const override {
    return IsHead() ? "GET" : View(request().method_string());
  }
  std::string_view path() const override {
    const std::string_view target = View(request().target());
    return target.substr(0, target.find('?'));
  }
  int64_t received_bytes() const override { return received_bytes_; }
  std::string peer() const override { return socket_.peer(); }
  std::chrono::system_clock::time_point deadline() const override {
    return std::chrono::system_clock::time_point::max();
  }
  OpenCall& open_call() override { return *open_call_; }
  std::string_view Header(const char* key) const override { return View(request()[key]); }
  bool IsCancelled() override { return socket_.HasPeerLeft(); }
  void AddTrailer(const char* key, const std::string& value) override { response_.set(key, value); }

  std::optional<int64_t> size() const override {
    if (parser_.chunked()) return std::nullopt;
    return static_cast<int64_t>(parser_.content_length().value_or(0));
  }

  absl::StatusOr<int64_t> Read(std::span<std::byte> out) override {
    // Such a caller sends its body only once the call has come this far.
    if (!std::exchange(is_invited_, true) &&
        boost::beast::iequals(request()[http::field::expect], "100-continue")) {
      Write(std::as_bytes(std::span(std::string_view("HTTP/1.1 100 Continue\r\n\r\n"))));
    }
    auto& body = parser_.get().body();
    body = {out.data(), out.size()};
    // With `out` full, the parser can still take the end of the last chunk.
    while (!parser_.is_done()) {
      const boost::beast::error_code error = Parse();
      if (error == http::error::need_buffer) break;
      if (error == http::error::body_limit) return TooLarge();
      if (!error) continue;
      if (error != http::error::need_more || received_.size() == kBufferBytes)
        return Malformed(error);
      if (body.size == 0) break;
      open_call_->BeginWaiting();
      const size_t count = ReceiveSome(socket_, received_, kNever);
      open_call_->EndWaiting(static_cast<int64_t>(count));
      if (count == 0) return Error(Reason::kCancelled, "the connection ended inside the body");
    }
    received_bytes_ += static_cast<int64_t>(out.size() - body.size);
    return static_cast<int64_t>(out.size() - body.size);
  }

 private:
  static std::string_view View(boost::beast::string_view text) {
    return {text.data(), text.size()};
  }

  static absl::Status Malformed(const boost::beast::error_code& error) {
    return Invalid("the request is not valid HTTP/1.1: ", error.message());
  }

  absl::Status TooLarge() const {
    return Error(Reason::kMessageLimit, "the body exceeds --max-message-size of ",
                 FormatBytes(options_.limits.max_message_size));
  }

  const http::request<http::buffer_body>& request() const { return parser_.get(); }
  bool IsHead() const { return parser_.is_header_done() && request().method() == http::verb::head; }

  boost::beast::error_code Parse() {
    boost::beast::error_code error = http::error::need_more;
    if (received_.size() > 0) received_.consume(parser_.put(received_.data(), error = {}));
    return error;
  }

  // Returns the reply to a request that no handler is to see.
  std::optional<HttpReply> ReadHeaders() {
    const Clock::time_point deadline = Clock::now() + options_.timeouts.stall;
    while (!parser_.is_header_done()) {
      const boost::beast::error_code error = Parse();
      if (error == http::error::body_limit) return ErrorReply(TooLarge());
      if (error == http::error::header_limit) {
        return ErrorReply(431, "the request's headers exceed " + FormatBytes(kLargestHeaders));
      }
      if (error && error != http::error::need_more) return ErrorReply(Malformed(error));
      if (error && ReceiveSome(socket_, received_, deadline) == 0)
        return ErrorReply(open_calls_.StallError());
    }
    for (const auto& field : request()) {
      const char* plain = field.name() == http::field::transfer_encoding ? "chunked" : "identity";
      if ((field.name() == http::field::transfer_encoding ||
           field.name() == http::field::content_encoding) &&
          !boost::beast::iequals(field.value(), plain)) {
        return ErrorReply(415, "the body must not be compressed, but its encoding is " +
                                   Quoted(View(field.value())));
      }
    }
    return std::nullopt;
  }

  bool Write(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      open_call_->BeginWaiting();
      const size_t count = socket_.WriteSome(bytes, kNever);
      open_call_->EndWaiting(static_cast<int64_t>(count));
      if (count == 0) return false;
      bytes = bytes.subspan(count);
    }
    return true;
  }

  bool Send(const HttpReply& reply, bool stays_open) {
    if (parser_.is_header_done()) response_.version(request().version());
    response_.result(static_cast<unsigned>(reply.status));
    response_.set(http::field::content_type, reply.content_type);
    response_.set("X-Content-Type-Options", "nosniff");
    if (reply.status == 401) response_.set(http::field::www_authenticate, "Bearer");
    if (reply.status == 429) response_.set(http::field::retry_after, "1");
    response_.content_length(static_cast<uint64_t>(reply.body.size()));
    response_.keep_alive(stays_open);

    // Small pieces leave together, and large ones from where they lie.
    std::string pending = (std::ostringstream() << response_.base()).str();
    const auto flush = [&] {
      return Write(std::as_bytes(std::span<const char>(std::exchange(pending, {}))));
    };
    for (const auto& [bytes, owner] : reply.body.pieces()) {
      if (IsHead()) break;
      if (pending.size() + bytes.size() <= kBufferBytes) {
        pending.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      } else if (!flush() || !Write(bytes)) {
        return false;
      }
    }
    return flush();
  }

  Socket& socket_;
  boost::beast::flat_buffer& received_;
  OpenCalls& open_calls_;
  const Options& options_;
  http::request_parser<http::buffer_body> parser_;
  http::response<http::empty_body> response_;
  OpenCalls::Handle open_call_;
  int64_t received_bytes_ = 0;
  bool is_invited_ = false;
};

}  // namespace

void ServeConnection(Socket& socket, const HttpHandler& handler, OpenCalls& open_calls,
                     const Options& options) {
  const Timeouts& timeouts = options.timeouts;
  boost::beast::flat_buffer received(kBufferBytes);
  // A connection counts as idle only once it has carried a request.
  const Clock::time_point opened = Clock::now();
  Clock::time_point deadline = opened + timeouts.stall;
  while (received.size() > 0 || ReceiveSome(socket, received, deadline) > 0) {
    const bool is_old = timeouts.max_connection_age.count() > 0 &&
                        Clock::now() - opened > timeouts.max_connection_age;
    if (!HttpExchange(socket, received, open_calls, options).Serve(handler, is_old)) {
      return socket.Linger(Clock::now() +
                           std::min<Clock::duration>(timeouts.stall, kLongestLinger));
    }
    deadline = timeouts.idle.count() > 0 ? Clock::now() + timeouts.idle : kNever;
  }
}

}  // namespace tilewire::server
