#pragma once

#include <string>
#include <vector>

#include "pipeline/api/param.hpp"
#include "plugins/sources/gstreamer/credentials.hpp"

namespace penstock::spool {

/// `username`, `password`, `password_file`, `ca_file`, `cert_file` and `key_file`.
std::vector<Param> login_params();

/// Who a remote sink is, and whom it trusts. Its files are read anew for each connection.
struct Login {
  /// Reads no file. Throws `SettingError`; for a file of TLS without `uses_tls`, with `tls_advice`.
  Login(const Setting& params, bool uses_tls, const char* tls_advice);

  /// Throws if one cannot be read.
  void check_files() const;

  Credentials credentials;
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
};

}  // namespace penstock::spool
