#include "service/http/server.hpp"

#include <httplib.h>
#include <strings.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using httplib::Request;
using httplib::Response;

constexpr std::string_view kPipelines = "/v1/pipelines/";
constexpr std::string_view kSources = "/v1/sources/";

void reply(Response& response, int status, const std::string& line) {
  response.status = status;
  response.set_content(line + "\n", "text/plain; charset=utf-8");
}

/// Its time depends on the length of what was sent, and on nothing else.
bool bears_token(const Request& request, const std::string& token) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string header = request.get_header_value("Authorization");
  if (strncasecmp(header.c_str(), kScheme.data(), kScheme.size()) != 0) return false;
  const std::string_view sent = std::string_view(header).substr(kScheme.size());
  volatile std::size_t difference = sent.size() ^ token.size();
  for (std::size_t i = 0; i < sent.size(); ++i) {
    difference = difference | static_cast<unsigned char>(sent[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

bool has_method(const Request& request, Response& response, const std::string& method) {
  if (request.method == method || (request.method == "HEAD" && method == "GET")) return true;
  response.set_header("Allow", method);
  reply(response, 405, "use " + method);
  return false;
}

bool may_change(const Control& control, const Request& request, Response& response) {
  const std::string token = control.token();
  if (token.empty()) {
    reply(response, 403, "this route needs a token: set token or token_file in [service]");
  } else if (!bears_token(request, token)) {
    response.set_header("WWW-Authenticate", "Bearer");
    reply(response, 401, "this route needs the header Authorization: Bearer TOKEN");
  } else if (control.is_stopping()) {
    reply(response, 503, "stopping");
  } else {
    return true;
  }
  return false;
}

void reply(Response& response, const Verdict& verdict) {
  constexpr std::array kStatuses{200, 201, 404, 400, 409, 500};
  std::vector<std::string> problems;
  for (const auto& [line, key, message] : verdict.problems) {
    problems.push_back(concat(R"({"line":)", line, R"(,"key":)", in_quotes(key), R"(,"message":)",
                              in_quotes(message), '}'));
  }
  response.status = kStatuses.at(static_cast<std::size_t>(verdict.kind));
  response.set_content(concat(R"({"message":)", in_quotes(verdict.message), R"(,"problems":[)",
                              join(problems, ","), "]}\n"),
                       "application/json");
}

/// `rest` is `NAME/pause` or `NAME/resume`.
void pause_or_resume(const Control& control, const std::string& rest, const Request& request,
                     Response& response) {
  if (!may_change(control, request, response)) return;
  const Verdict verdict =
      control.set_paused(rest.substr(0, rest.rfind('/')), rest.ends_with("/pause"));
  reply(response, verdict.kind == Verdict::Kind::done ? 200 : 404, verdict.message);
}

void answer(const Control& control, const Request& request, Response& response) {
  const std::string& path = request.path;
  const std::string rest = path.starts_with(kPipelines) ? path.substr(kPipelines.size()) : "";
  if (path == "/metrics") {
    if (!has_method(request, response, "GET")) return;
    response.status = 200;
    response.set_content(control.metrics(), "text/plain; version=0.0.4; charset=utf-8");
  } else if (path == "/healthz" || path == "/readyz") {
    if (!has_method(request, response, "GET")) return;
    std::string trouble = control.runtime.trouble();
    if (trouble.empty() && path == "/readyz" && control.is_stopping()) trouble = "stopping";
    reply(response, trouble.empty() ? 200 : 503, trouble.empty() ? "ok" : trouble);
  } else if (rest.ends_with("/pause") || rest.ends_with("/resume")) {
    if (has_method(request, response, "POST")) pause_or_resume(control, rest, request, response);
  } else if (path == "/v1/reload") {
    if (!has_method(request, response, "POST") || !may_change(control, request, response)) return;
    reply(response, control.reload());
  } else if (path.starts_with(kSources)) {
    const bool is_put = request.method == "PUT";
    if (!is_put && !has_method(request, response, "DELETE")) return;
    if (!may_change(control, request, response)) return;
    const std::string name = path.substr(kSources.size());
    reply(response, is_put ? control.put_source(name, request.body) : control.delete_source(name));
  } else {
    reply(response, 404, "no such route; see /metrics, /healthz and /readyz");
  }
}

}  // namespace

HttpServer::HttpServer(Address address)
    : address_(std::move(address)), server_(std::make_unique<httplib::Server>()) {
  // The default is SO_REUSEPORT, with which a second service would share our port in silence.
  server_->set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  // A connection holds a thread, so none is kept open, and a silent one is soon closed.
  constexpr std::size_t kThreads = 8;
  server_->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server_->set_keep_alive_max_count(1).set_keep_alive_timeout(1).set_read_timeout(2);

  errno = 0;
  const int port = address_.port == 0 ? server_->bind_to_any_port(address_.host) : address_.port;
  if (port < 0 || (address_.port != 0 && !server_->bind_to_port(address_.host, port))) {
    const int error = errno == EADDRINUSE || errno == EACCES ? errno : EADDRNOTAVAIL;
    throw std::runtime_error(concat("cannot listen at ", url(), ": ",
                                    std::generic_category().message(error),
                                    "; choose another address with --listen, or \"\" for none"));
  }
  address_.port = port;
}

HttpServer::~HttpServer() {
  server_->stop();
}

std::string HttpServer::url() const {
  const bool is_ipv6 = address_.host.find(':') != std::string::npos;
  return concat("http://", is_ipv6 ? "[" + address_.host + "]" : address_.host, ':', address_.port);
}

void HttpServer::serve(Control control) {
  server_->set_payload_max_length(std::size_t{64} << 10);
  server_->Put(".*", [control](const Request& request, Response& response) {
    answer(control, request, response);
  });
  // Ordinary handlers would wait for a body after a POST with no Content-Length.
  server_->set_pre_routing_handler(
      [control = std::move(control)](const Request& request, Response& response) {
        if (request.method == "PUT") return httplib::Server::HandlerResponse::Unhandled;
        answer(control, request, response);
        return httplib::Server::HandlerResponse::Handled;
      });
  auto returned = std::make_shared<std::atomic<bool>>(false);
  thread_ = std::jthread([this, returned] {
    if (!server_->listen_after_bind()) log(LogLevel::error, "the HTTP server has failed");
    *returned = true;
  });
  // A stop before the server runs would be lost.
  while (!server_->is_running() && !*returned) std::this_thread::yield();
}

}  // namespace penstock
