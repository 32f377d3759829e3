//! The name under which the CA knows a machine.

use std::fmt;
use std::str::FromStr;

/// In lower case, as the CA demands, and fit to be one segment of a URL's path.
#[derive(Clone, Debug, PartialEq)]
pub struct Certname(String);

/// Completes the sentence "`name` …".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadName {
    #[error("must be a certificate's name, such as web1.example.com")]
    Malformed,
    #[error("must not be \"ca\", which is the authority's own certificate")]
    Reserved,
}

impl FromStr for Certname {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let name = super::tidy(text).to_ascii_lowercase();
        // `puppetserver ca clean` would take a comma for the start of another name.
        let is_allowed = |it: char| it.is_ascii_graphic() && !"/\\,".contains(it);
        match name.as_str() {
            "ca" => Err(BadName::Reserved),
            "" | "." | ".." => Err(BadName::Malformed),
            _ if !name.chars().all(is_allowed) => Err(BadName::Malformed),
            _ => Ok(Self(name)),
        }
    }
}

impl Certname {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The command, on the CA, that revokes and removes whatever holds this name.
    pub fn clean_command(&self) -> String {
        let quoted = shlex::try_quote(&self.0).unwrap_or_default();
        format!("puppetserver ca clean --certname {quoted}")
    }
}

impl fmt::Display for Certname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_tidied_or_refused() {
        assert_eq!(" Web1.Test\r\n".parse(), Ok(Certname("web1.test".into())));
        assert_eq!(" CA".parse::<Certname>(), Err(BadName::Reserved));
        for text in ["", " ", "..", "../ca", "a\\b", "a b", "a,b", "a\0", "wéb"] {
            assert_eq!(text.parse::<Certname>(), Err(BadName::Malformed));
        }
    }
}
