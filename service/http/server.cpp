#include "service/http/server.hpp"

#include <microhttpd.h>
#include <poll.h>

#include <cstdlib>
#include <cstring>

#include "pipeline/api/log.hpp"
#include "service/http/connections.hpp"
#include "service/http/routes.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using State = Connections::State;

constexpr std::size_t kMaxHeadBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxBodyBytes = std::size_t{64} << 10;
/// Up to here a body is read and thrown away, since a client that is still sending sees no reply.
constexpr std::size_t kMaxDiscardedBytes = std::size_t{16} << 20;
constexpr std::size_t kChunkBytes = std::size_t{16} << 10;
constexpr unsigned kIdleSeconds = 30;
/// The library's own limit, which counts dismissed connections until their threads have ended.
constexpr unsigned kMaxThreads = 4 * Connections::kMax;

/// The body of a request, as it arrives.
struct Upload {
  std::string body;
  std::size_t bytes = 0;
};

/// A streamed reply on its way out.
struct Outflow {
  Reply reply;
  int socket = -1;
  std::string chunk;
  std::size_t sent = 0;
};

std::string decoded(const char* encoded) {
  std::string text = encoded ? encoded : "";
  text.resize(MHD_http_unescape(text.data()));
  return text;
}

/// The library would end a path at `%00`, and so name another source.
std::size_t leave_encoded(void* /*unused*/, MHD_Connection* /*connection*/, char* text) {
  return std::strlen(text);
}

std::string header_of(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value ? value : "";
}

Pairs pairs_of(MHD_Connection* connection, MHD_ValueKind kind) {
  Pairs pairs;
  const auto add = [](void* to, MHD_ValueKind /*kind*/, const char* key, const char* value) {
    static_cast<Pairs*>(to)->emplace_back(decoded(key), decoded(value));
    return MHD_YES;
  };
  MHD_get_connection_values(connection, kind, add, &pairs);
  return pairs;
}

Connections::Connection& entry_of(MHD_Connection* connection) {
  return *static_cast<Connections::Connection*>(
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
}

bool has_hung_up(int socket) {
  pollfd watched{.fd = socket, .events = POLLRDHUP};
  return poll(&watched, 1, 0) > 0;
}

ssize_t read_outflow(void* context, std::uint64_t /*position*/, char* buffer, std::size_t room) {
  auto& outflow = *static_cast<Outflow*>(context);
  while (outflow.sent == outflow.chunk.size()) {
    if (has_hung_up(outflow.socket)) return MHD_CONTENT_READER_END_WITH_ERROR;
    std::optional<std::string> chunk = outflow.reply.stream->next();
    if (!chunk) return MHD_CONTENT_READER_END_OF_STREAM;
    outflow.chunk = std::move(*chunk);
    outflow.sent = 0;
  }
  const std::size_t bytes = outflow.chunk.copy(buffer, room, outflow.sent);
  outflow.sent += bytes;
  return static_cast<ssize_t>(bytes);
}

MHD_Response* response_of(MHD_Connection* connection, Reply reply) {
  if (reply.stream) {
    return MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, kChunkBytes, read_outflow,
        new Outflow{std::move(reply), entry_of(connection).socket},
        [](void* outflow) { delete static_cast<Outflow*>(outflow); });
  }
  if (FileBody* file = reply.file.get()) {
    MHD_Response* response =
        MHD_create_response_from_fd_at_offset64(file->bytes, file->descriptor, file->offset);
    if (response) file->descriptor = -1;
    return response;
  }
  // The response takes the body over, which may have tens of MiB.
  auto* body = new std::string(std::move(reply.body));
  MHD_Response* response = MHD_create_response_from_buffer_with_free_callback_cls(
      body->size(), body->data(), [](void* own) { delete static_cast<std::string*>(own); }, body);
  if (!response) delete body;
  return response;
}

MHD_Result send_reply(MHD_Connection* connection, Reply reply) {
  const unsigned status = reply.status;
  Pairs headers = std::move(reply.headers);
  headers.insert(headers.end(), {{"Content-Type", reply.type},
                                 {"Cache-Control", "no-store"},
                                 {"X-Content-Type-Options", "nosniff"},
                                 // Or any site that a user visits could show their cameras.
                                 {"Cross-Origin-Resource-Policy", "same-origin"}});
  MHD_Response* response = response_of(connection, std::move(reply));
  if (!response) return MHD_NO;
  for (const auto& [name, value] : headers) {
    MHD_add_response_header(response, name.c_str(), value.c_str());
  }
  const MHD_Result result = MHD_queue_response(connection, status, response);
  MHD_destroy_response(response);
  return result;
}

MHD_Result refuse_body(MHD_Connection* connection) {
  return send_reply(connection,
                    line_reply(413, concat("a body may have at most ", kMaxBodyBytes, " bytes")));
}

}  // namespace

class HttpServer::Daemon {
 public:
  Daemon(const Listener& listener, Control control)
      : routes_(std::move(control), listener),
        daemon_(MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr,
            nullptr, on_request, this,                          //
            MHD_OPTION_LISTEN_SOCKET, listener.socket(),        //
            MHD_OPTION_NOTIFY_CONNECTION, on_connection, this,  //
            MHD_OPTION_NOTIFY_COMPLETED, on_completed, this,    //
            MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, this,  //
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMaxHeadBytes,  //
            MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,        //
            MHD_OPTION_CONNECTION_LIMIT, kMaxThreads, MHD_OPTION_END)) {
    if (!daemon_) throw std::runtime_error("cannot start the HTTP server");
  }
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;

  ~Daemon() {
    MHD_quiesce_daemon(daemon_);  // Which also leaves the socket to its owner.
    connections_.wait_for_quiet(200ms);
    MHD_stop_daemon(daemon_);
  }

 private:
  static void on_connection(void* self, MHD_Connection* connection, void** entry,
                            MHD_ConnectionNotificationCode code) {
    Connections& connections = static_cast<Daemon*>(self)->connections_;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
      *entry = &connections.add(
          MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    } else {
      connections.remove(entry_of(connection));
    }
  }

  /// Called after the head, after each part of the body, and at the end.
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* part,
                               std::size_t* part_bytes, void** context) {
    if (!*context) {
      *context = new Upload;
      const std::string length = header_of(connection, "Content-Length");
      if (std::strtoull(length.c_str(), nullptr, 10) <= kMaxDiscardedBytes) return MHD_YES;
      return refuse_body(connection);
    }
    auto& upload = *static_cast<Upload*>(*context);
    if (const std::size_t bytes = std::exchange(*part_bytes, 0)) {
      upload.bytes += bytes;
      if (upload.bytes <= kMaxBodyBytes) upload.body.append(part, bytes);
      return upload.bytes <= kMaxDiscardedBytes ? MHD_YES : MHD_NO;
    }
    if (upload.bytes > kMaxBodyBytes) return refuse_body(connection);
    return static_cast<Daemon*>(self)->answer(
        connection,
        {.method = method,
         .path = decoded(path),
         .query = pairs_of(connection, MHD_GET_ARGUMENT_KIND),
         .host = header_of(connection, "Host"),
         .authorization = header_of(connection, "Authorization"),
         .cookies = pairs_of(connection, MHD_COOKIE_KIND),
         // No reply has a validator, so `If-Range` never matches.
         .range = header_of(connection, "If-Range").empty() ? header_of(connection, "Range") : "",
         .body = std::move(upload.body)});
  }

  static void on_completed(void* self, MHD_Connection* connection, void** context,
                           MHD_RequestTerminationCode /*code*/) {
    delete static_cast<Upload*>(std::exchange(*context, nullptr));
    static_cast<Daemon*>(self)->connections_.set_state(entry_of(connection), State::waiting);
  }

  MHD_Result answer(MHD_Connection* connection, const Request& request) {
    connections_.set_state(entry_of(connection), State::served);
    Reply reply = routes_.answer(request);
    if (!reply.stream) connections_.set_state(entry_of(connection), State::replying);
    return send_reply(connection, std::move(reply));
  }

  Connections connections_;
  Routes routes_;
  MHD_Daemon* daemon_;
};

HttpServer::HttpServer(Address address) : listener_(std::move(address)) {}

HttpServer::~HttpServer() = default;

void HttpServer::serve(Control control) {
  daemon_ = std::make_unique<Daemon>(listener_, std::move(control));
}

}  // namespace penstock
