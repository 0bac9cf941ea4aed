#include "plugins/sinks/spool/login.hpp"

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/sources/input_file.hpp"

namespace penstock::spool {
namespace {

void check_file(const char* key, const std::string& path) {
  try {
    if (!path.empty()) check_input_file(path);
  } catch (const SourceError& error) {
    throw std::runtime_error(concat(key, ": ", error.what()));
  }
}

}  // namespace

std::vector<Param> login_params() {
  std::vector<Param> params = credential_params();
  params.front().help = "The user to log in as.";
  params.insert(
      params.end(),
      {
          Param::path("ca_file", "The authorities to trust, as PEM. By default, the system's.")
              .as(ParamRole::authorities),
          Param::path("cert_file", "This client's certificate, as PEM.").as(ParamRole::credential),
          Param::path("key_file", "That certificate's key, as PEM with no passphrase.")
              .as(ParamRole::credential),
      });
  return params;
}

Login::Login(const Setting& params, bool uses_tls, const char* tls_advice)
    : credentials(params),
      ca_file(text_or_empty(params["ca_file"])),
      cert_file(text_or_empty(params["cert_file"])),
      key_file(text_or_empty(params["key_file"])) {
  for (const char* key : {"ca_file", "cert_file", "key_file"}) {
    if (params[key].is_set() && !uses_tls) throw SettingError(key, tls_advice);
  }
  if (!cert_file.empty() && key_file.empty()) throw SettingError("cert_file", "needs key_file");
  if (cert_file.empty() && !key_file.empty()) throw SettingError("key_file", "needs cert_file");
}

void Login::check_files() const {
  check_file("ca_file", ca_file);
  check_file("cert_file", cert_file);
  check_file("key_file", key_file);
  credentials.password();
}

}  // namespace penstock::spool
