#include "s3/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/time/clock.h>

#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "base/errors.h"

namespace shoal::s3 {
namespace {

constexpr absl::Duration kRenewalLead = absl::Minutes(4);

Result<std::string> BodyOf(const Result<HttpResponse>& response, std::string_view service) {
  const std::string where = StrCat("no credentials came from ", service, ": ");
  if (!response.ok()) return response.status().Prefixed(where);
  if (response->is_success()) return response->body;
  return Status(response->status >= 500 ? Code::kUnavailable : Code::kPermissionDenied,
                StrCat(where, "it answered ", response->status));
}

Result<Credentials> Temporary(Credentials given, const std::string& expiry) {
  if (given.id.empty() || given.secret.empty() ||
      !absl::ParseTime(absl::RFC3339_full, expiry, &given.expiry, nullptr)) {
    return Unavailable("a service for credentials gave incomplete ones");
  }
  return given;
}

Result<Credentials> FromJson(const std::string& text) {
  const auto fields = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto field = [&](const char* name) {
    return fields.contains(name) && fields[name].is_string() ? fields[name].get<std::string>() : "";
  };
  return Temporary({field("AccessKeyId"), field("SecretAccessKey"), field("Token")},
                   field("Expiration"));
}

}  // namespace

Result<Credentials> CredentialsSource::Get() {
  const auto known = known_.Lock();
  if (*known && absl::Now() + kRenewalLead < (*known)->expiry) return **known;
  Result<Credentials> found = Find();
  const bool is_found = found.ok() && !found->id.empty();
  if (!is_found && *known && !(*known)->id.empty() && absl::Now() < (*known)->expiry)
    return **known;
  // A service that did not answer may do so later.
  if (found.ok() && !is_found) found->expiry = absl::Now() + kRenewalLead + absl::Minutes(1);
  if (found.ok()) *known = *found;
  return found;
}

Result<Credentials> CredentialsSource::Find() const {
  if (std::string id = Variable("AWS_ACCESS_KEY_ID"); !id.empty()) {
    return Credentials{id, Variable("AWS_SECRET_ACCESS_KEY"), Variable("AWS_SESSION_TOKEN")};
  }
  if (!Variable("AWS_WEB_IDENTITY_TOKEN_FILE").empty()) return OfWebIdentity();
  for (const char* key : {"role_arn", "credential_process", "sso_session", "sso_start_url"}) {
    if (settings_.InProfile(key).empty()) continue;
    return Unimplemented("the AWS profile '", settings_.profile_name, "' uses ", key,
                         ", which Shoal lacks. Put its keys in the environment, as `aws configure "
                         "export-credentials --format env` prints them");
  }
  if (std::string id = settings_.InProfile("aws_access_key_id"); !id.empty()) {
    return Credentials{id, settings_.InProfile("aws_secret_access_key"),
                       settings_.InProfile("aws_session_token")};
  }
  if (const std::string path = Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); !path.empty()) {
    return OfContainer("http://169.254.170.2" + path);
  }
  if (const std::string url = Variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"); !url.empty()) {
    return OfContainer(url);
  }
  const bool may_ask = absl::AsciiStrToLower(Variable("AWS_EC2_METADATA_DISABLED")) != "true";
  return may_ask ? OfInstance() : Credentials();
}

Result<Credentials> CredentialsSource::OfWebIdentity() const {
  std::string url = Variable("AWS_ENDPOINT_URL_STS");
  if (url.empty()) url = Variable("AWS_ENDPOINT_URL");
  if (url.empty()) url = StrCat("https://sts.", settings_.region, ".amazonaws.com");
  const std::string form =
      StrCat("Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleSessionName=shoal&RoleArn=",
             UrlEncoded(Variable("AWS_ROLE_ARN")),
             "&WebIdentityToken=", UrlEncoded(TextOfFile(Variable("AWS_WEB_IDENTITY_TOKEN_FILE"))));
  const Headers headers = {{"content-type", "application/x-www-form-urlencoded"}};
  SHOAL_ASSIGN_OR_RETURN(const std::string body,
                         BodyOf(http_.Send({"POST", url, headers, form}), "STS"));
  pugi::xml_document document;
  document.load_string(body.c_str());
  const pugi::xml_node given =
      document.document_element().child("AssumeRoleWithWebIdentityResult").child("Credentials");
  return Temporary({given.child_value("AccessKeyId"), given.child_value("SecretAccessKey"),
                    given.child_value("SessionToken")},
                   given.child_value("Expiration"));
}

Result<Credentials> CredentialsSource::OfContainer(const std::string& url) const {
  const std::string file = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token =
      file.empty() ? Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : TextOfFile(file);
  const HttpRequest request = {.url = url, .headers = {{"authorization", token}}, .is_local = true};
  SHOAL_ASSIGN_OR_RETURN(const std::string body,
                         BodyOf(http_.Send(request), "the container's service"));
  return FromJson(body);
}

// A machine that has no such service, or no role, has no credentials.
Result<Credentials> CredentialsSource::OfInstance() const {
  std::string base = Variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
  if (base.ends_with('/')) base.pop_back();
  base = (base.empty() ? "http://169.254.169.254" : base) + "/latest/";
  const auto ask = [&](const char* method, const std::string& path, const Headers& headers) {
    return BodyOf(http_.Send({method, base + path, headers, {}, {}, /*is_local=*/true}),
                  "the instance's service");
  };
  const auto token = ask("PUT", "api/token", {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}});
  if (!token.ok()) return Credentials();
  const Headers proof = {{"x-aws-ec2-metadata-token", *token}};
  const std::string roles = "meta-data/iam/security-credentials/";
  const auto role = ask("GET", roles, proof);
  if (!role.ok()) return Credentials();
  SHOAL_ASSIGN_OR_RETURN(const std::string body,
                         ask("GET", roles + role->substr(0, role->find('\n')), proof));
  return FromJson(body);
}

}  // namespace shoal::s3
