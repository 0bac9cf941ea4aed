#include <ostream>

#include "service/commands/commands.hpp"
#include "service/http/listener.hpp"
#include "service/run/read_token.hpp"

namespace penstock {

void print_link(std::ostream& out, const ServiceConfig& service) {
  const std::optional<Address> address = parse_address(service.listen);
  if (!address || address->port == 0) {
    throw std::runtime_error(
        "listen names no port; give the address that the service logs with --listen");
  }
  // A token that is set can change the service, so it is kept out of a browser's history.
  if (service.has_token()) {
    out << url_of(*address) << "/\n";
    return;
  }
  if (is_numeric_address(address->host) && !is_loopback_address(address->host)) {
    throw std::runtime_error(
        "the page needs a token unless listen is on loopback: set token or token_file in "
        "[service]");
  }
  const std::string token = load_read_token(service.state_dir);
  out << page_link(url_of(*address), token) << '\n';
}

}  // namespace penstock
