//! Gets a new machine its certificate: waits for its request, checks it, and signs it.
//!
//! The CA keeps one certificate for a name, and does not say which machine holds it. So one passes
//! for the new machine's only if it has the key of a request that was checked here, or if somebody
//! else, such as autosign, signed it during this run.

use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, bail};
use tfplugin::{Diagnostic, Value};

use super::client::{Client, Error, Subject};
use super::extensions::departures;
use super::x509::{Certificate, Request};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Enrolment<'a> {
    pub client: &'a Client,
    pub subject: &'a Subject,
    pub signs: bool,
    pub extensions: &'a Value,
    pub password: Option<&'a str>,
    /// The key of the request that the CA has signed for this enrolment, or may have.
    pub signed_key: Option<Vec<u8>>,
    /// The CA has confirmed it. Until then, what holds the name is not ours to revoke.
    pub has_signed: bool,
}

impl Enrolment<'_> {
    pub async fn run(&mut self, timeout: Duration) -> Result<Certificate> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        // A wrong address fails at once. Later, a restart of the server is waited out.
        let mut outcome = Ok(self.step().await?);
        loop {
            let left = timeout.saturating_sub(start.elapsed());
            match outcome {
                Ok(Some(certificate)) => return Ok(certificate),
                Ok(None) if left.is_zero() => bail!(self.timed_out(timeout).await),
                Err(error) if left.is_zero() || !may_pass(&error) => return Err(error),
                _ => self.client.pause(pause.min(left)).await?,
            }
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
            outcome = self.step().await;
        }
    }

    async fn step(&mut self) -> Result<Option<Certificate>> {
        let (mut certificate, mut conflict) = (self.client.certificate(self.subject).await?, None);
        if certificate.is_none()
            && self.signs
            && let Some(request) = self.client.request(self.subject).await?
        {
            self.check(&request)?;
            match self.client.sign(self.subject).await {
                Ok(false) => return Ok(None),
                Ok(true) => (self.signed_key, self.has_signed) = (Some(request.key), true),
                Err(error) if error.may_pass() => {
                    self.signed_key = Some(request.key);
                    bail!(error);
                }
                // Either the CA will not sign this request, or somebody else was quicker.
                Err(error) if error.is_conflict() => conflict = Some((error, request.key)),
                Err(error) => bail!(error),
            }
            certificate = self.client.certificate(self.subject).await?;
        }
        match (&certificate, conflict) {
            (None, Some((error, _))) => bail!(error),
            (None, None) => {}
            (Some(found), Some((_, checked_key))) if found.key == checked_key => {}
            (Some(found), _) => self.admit(found).await?,
        }
        Ok(certificate)
    }

    fn check(&self, request: &Request) -> Result<(), Diagnostic> {
        let mut problems = departures(self.extensions, &request.extensions);
        match (self.password, &request.password) {
            (Some(_), None) => problems.push("lacks the challenge password".into()),
            (Some(wanted), Some(found)) if !super::is_meant(found, wanted) => {
                problems.push("has another challenge password".into());
            }
            _ => {}
        }
        if problems.is_empty() {
            return Ok(());
        }
        let name = &self.subject.name;
        let detail = format!(
            "The request for {name} {}, so it was not signed. Another machine may have sent it, or this one's \
             csr_attributes.yaml is wrong. It holds the name until you run this on the CA:\n\n  {}",
            problems.join(" and "),
            name.clean_command()
        );
        Err(Diagnostic::error(
            "The request is not the expected one",
            detail,
        ))
    }

    async fn admit(&self, certificate: &Certificate) -> Result<()> {
        let name = &self.subject.name;
        let clean = name.clean_command();
        let refusal = |summary: &str, problem: &str| {
            let detail = format!(
                "The certificate of {name} {problem}. To free the name for the new machine, run this on the CA:\n\n  {clean}\n\n\
                 If the machine does hold this certificate, import it instead, with the id {:?}.",
                name.as_str()
            );
            Diagnostic::error(summary, detail)
        };
        match &self.signed_key {
            Some(key) if *key == certificate.key => return Ok(()),
            Some(_) if self.has_signed => {
                self.client.revoke(self.subject).await?;
                bail!(
                    "another request for {name} took the place of the one that was checked, so its certificate has been revoked"
                );
            }
            _ => {}
        }
        if self.client.revocations().await?.contains(certificate) {
            let detail = format!(
                "The CA holds a revoked certificate for {name}, and takes no request under that name until you run this there:\n\n  {clean}"
            );
            bail!(Diagnostic::error("The certificate is revoked", detail));
        }
        if certificate.signed_at < self.client.start_of_run().await? {
            let since = Duration::from_secs(certificate.signed_at.try_into().unwrap_or(0));
            let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + since);
            let problem =
                format!("was signed at {time}, before this run, so it may be an earlier machine's");
            bail!(refusal("A certificate is left over", &problem));
        }
        let mut problems = departures(self.extensions, &certificate.extensions);
        if self.password.is_some() {
            problems.push("was signed by somebody else, such as autosign, before its challenge password could be checked".into());
        }
        if !problems.is_empty() {
            let summary = "The certificate is not the expected one";
            bail!(refusal(summary, &problems.join(" and ")));
        }
        Ok(())
    }

    async fn timed_out(&self, timeout: Duration) -> Diagnostic {
        let (name, time) = (&self.subject.name, humantime::format_duration(timeout));
        let detail = match self.client.request(self.subject).await {
            Ok(Some(_)) if !self.signs => format!(
                "The request for {name} is there, but nobody signed it within {time}. Set `sign = true`, or sign it on the CA."
            ),
            _ => format!(
                "No request for {name} came within {time}. Check that the machine's agent runs, reaches this CA, and has that certname; or raise `timeout`."
            ),
        };
        Diagnostic::error("No certificate in time", detail)
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Error::may_pass)
}
