//! The arguments that say where the API is, whom to trust and who is calling.

use client_base::tls::Pem;
use pve::api::{Credentials, Settings, TaskWarnings, Trust};
use pve::ids::split_list;
use tfplugin::{Attr, Diagnostic, FromEnvironment, Value, notify};
use url::Url;

pub fn attributes() -> Vec<Attr> {
    vec![
        Attr::string("endpoint", "The API's address, such as `https://pve.example.com:8006/`.").env(&["PROXMOX_VE_ENDPOINT", "PM_VE_ENDPOINT"]),
        Attr::strings("fallback_endpoints", "Other nodes of the same cluster, used in turn when `endpoint` is down.").env(&["PROXMOX_VE_FALLBACK_ENDPOINTS"]),
        Attr::string("request_timeout", "The longest wait for one reply, such as `10s`; at most, and by default, 45 seconds.").env(&["PROXMOX_VE_REQUEST_TIMEOUT"]),
        Attr::bool("insecure", "Whether to accept any certificate. `ca_certificate` and `tls_fingerprint` override it.").env(&["PROXMOX_VE_INSECURE", "PM_VE_INSECURE"]),
        Attr::string("ca_certificate", "The certificate authority to trust in place of the system's: PEM text, or the path of a PEM file.")
            .env(&["PROXMOX_VE_CA_CERTIFICATE"])
            .conflicts_with("tls_fingerprint"),
        Attr::string("tls_fingerprint", "The SHA-256 fingerprint of the one certificate to accept; several are separated by commas.").env(&["PROXMOX_VE_TLS_FINGERPRINT"]),
        Attr::string("min_tls", "The lowest TLS version; 1.3 unless set. Nothing below 1.2 is ever spoken.")
            .one_of(&["1.0", "1.1", "1.2", "1.3"])
            .env(&["PROXMOX_VE_MIN_TLS", "PM_VE_MIN_TLS"]),
        Attr::string("api_token", "An API token, as `user@realm!name=secret`. It is preferred to the other credentials.").sensitive().env(&["PROXMOX_VE_API_TOKEN", "PM_VE_API_TOKEN"]),
        Attr::string("auth_ticket", "A ticket from an earlier login.").sensitive().env(&["PROXMOX_VE_AUTH_TICKET", "PM_VE_AUTH_TICKET"]),
        Attr::string("csrf_prevention_token", "The CSRF token that came with `auth_ticket`.").sensitive().env(&["PROXMOX_VE_CSRF_PREVENTION_TOKEN", "PM_VE_CSRF_PREVENTION_TOKEN"]),
        Attr::string("username", "The user to log in as, with its realm, such as `root@pam`.").env(&["PROXMOX_VE_USERNAME", "PM_VE_USERNAME"]),
        Attr::string("password", "The password of `username`.").sensitive().env(&["PROXMOX_VE_PASSWORD", "PM_VE_PASSWORD"]),
        Attr::string("otp", "A one-time password for the login.")
            .deprecated("A code works once, and Terraform logs in several times in a run. Use `api_token`.")
            .env(&["PROXMOX_VE_OTP", "PM_VE_OTP"]),
    ]
}

/// Never repeats the value: a secret is easily pasted into the wrong argument.
fn invalid(name: &str, problem: &str) -> Diagnostic {
    let variable = name.to_uppercase();
    Diagnostic::error(
        format!("Invalid {name}"),
        format!("`{name}` (or PROXMOX_VE_{variable}) {problem}."),
    )
    .at(name)
}

fn clean(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn given<'a>(config: &'a Value, name: &str) -> Option<&'a str> {
    Some(clean(config[name].text())).filter(|text| !text.is_empty())
}

pub fn settings(config: &Value) -> Result<Settings, Diagnostic> {
    let mut endpoints = vec![endpoint("endpoint", config["endpoint"].text())?];
    for fallback in config["fallback_endpoints"].strings() {
        endpoints.push(endpoint("fallback_endpoints", fallback)?);
    }
    let request_timeout = given(config, "request_timeout")
        .map(humantime::parse_duration)
        .transpose();
    Ok(Settings {
        endpoints,
        credentials: credentials(config)?,
        trust: trust(config)?,
        allow_tls12: given(config, "min_tls").is_some_and(|version| version != "1.3"),
        request_timeout: request_timeout
            .map_err(|_| invalid("request_timeout", "must be a duration such as 10s"))?,
        on_task_warnings: show_task_warnings,
    })
}

/// Terraform shows one of the warnings that share a title, so the title is what Proxmox said.
fn show_task_warnings(TaskWarnings { upid, lines }: TaskWarnings) {
    let gist: String = lines
        .iter()
        .take(1)
        .flat_map(|line| line.chars())
        .take(100)
        .collect();
    let detail = format!(
        "The task succeeded, with these warnings:\n\n  {}\n\nFor its whole log, run on its node:\n\n  pvenode task log '{upid}'",
        lines.join("\n  ")
    );
    notify(Diagnostic::warning(
        format!("Proxmox warned: {gist}"),
        detail,
    ));
}

fn endpoint(name: &str, text: &str) -> Result<Url, Diagnostic> {
    let url = Url::parse(clean(text))
        .ok()
        .filter(|url| url.scheme() == "https");
    let mut url = url.ok_or_else(|| {
        invalid(
            name,
            "must be an https URL, such as https://pve.example.com:8006/",
        )
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid(name, "must not hold a user name or password"));
    }
    // An address copied from the browser ends in the page's own state.
    url.set_fragment(None);
    url.set_query(None);
    Ok(url)
}

fn credentials(config: &Value) -> Result<Credentials, Diagnostic> {
    if let Some(token) = given(config, "api_token") {
        let parts = token
            .split_once('=')
            .and_then(|(id, secret)| Some((id.rsplit_once('!')?, secret)));
        let well_formed = parts.is_some_and(|((user, name), secret)| {
            user.contains('@') && !name.is_empty() && !secret.is_empty()
        });
        if !well_formed || token.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(invalid(
                "api_token",
                "must have the form user@realm!name=secret; in a shell, put it in single quotes",
            ));
        }
        return Ok(Credentials::Token(token.to_owned()));
    }
    if let (Some(ticket), Some(csrf)) = (
        given(config, "auth_ticket"),
        given(config, "csrf_prevention_token"),
    ) {
        return Ok(Credentials::Ticket {
            ticket: ticket.to_owned(),
            csrf: csrf.to_owned(),
        });
    }
    match (given(config, "username"), config["password"].filled()) {
        (Some(username), _) if !username.contains('@') => {
            Err(invalid("username", "must name its realm, as in root@pam"))
        }
        (Some(username), _)
            if username
                .rsplit('@')
                .next()
                .is_some_and(|realm| realm.contains('!')) =>
        {
            Err(invalid(
                "username",
                "holds an API token, which belongs in `api_token`",
            ))
        }
        (Some(username), Some(password)) => Ok(Credentials::Password {
            username: username.to_owned(),
            password: password.to_owned(),
            otp: given(config, "otp").map(typed_otp),
        }),
        (Some(_), None) => Err(invalid("password", "must be set together with `username`")),
        _ if given(config, "auth_ticket").is_some() => Err(invalid(
            "csrf_prevention_token",
            "must be set together with `auth_ticket`",
        )),
        _ => Err(invalid(
            "api_token",
            "must be set, or else `username` and `password`",
        )),
    }
}

fn trust(config: &Value) -> Result<Trust, Diagnostic> {
    if let Some(fingerprints) = given(config, "tls_fingerprint") {
        let digest = |text: &str| hex::decode(text.replace(':', "")).ok()?.try_into().ok();
        let digests = split_list(fingerprints).map(digest).collect::<Option<_>>();
        return digests.map(Trust::Fingerprints).ok_or_else(|| {
            invalid(
                "tls_fingerprint",
                "must be a SHA-256 fingerprint: 32 bytes in hexadecimal",
            )
        });
    }
    let Some(source) = given(config, "ca_certificate") else {
        return Ok(if config["insecure"].is_true() {
            Trust::Anything
        } else {
            Trust::System
        });
    };
    let pem = match source.contains("-----BEGIN") {
        true => source.into(),
        false => std::fs::read(source).map_err(|error| {
            invalid(
                "ca_certificate",
                &format!("is neither PEM text nor a readable file: {error}"),
            )
        })?,
    };
    Pem::new(pem)
        .certificates()
        .map(Trust::Authorities)
        .ok_or_else(|| invalid("ca_certificate", "holds no PEM certificate"))
}

/// Proxmox wants the kind of second factor before its code.
fn typed_otp(otp: &str) -> String {
    let code = otp.replace(' ', "");
    match code.chars().all(|c| c.is_ascii_digit()) {
        true => format!("totp:{code}"),
        false => otp.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_code_is_a_time_based_one() {
        assert_eq!(
            ["123 456", "totp:123456", "recovery:ab-cd"].map(typed_otp),
            ["totp:123456", "totp:123456", "recovery:ab-cd"]
        );
    }
}
