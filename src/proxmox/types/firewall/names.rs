//! How rules and the entries of IP sets refer to aliases and sets.
//!
//! Proxmox finds an alias in any case. It keeps an IP set's name in lower case and finds it only so,
//! except for the sets that SDN makes, which are spelt like their network.

const SDN: &str = "+sdn/";
const SDN_ENDINGS: [&str; 3] = ["-all", "-gateway", "-dhcp"];

/// A source, a destination or an entry as Proxmox takes it.
pub fn as_sent(reference: &str) -> String {
    let Some((scope, name)) = reference
        .split_once('/')
        .filter(|(scope, _)| is_scope(scope))
    else {
        let may_be_of_sdn = SDN_ENDINGS.iter().any(|end| reference.ends_with(end));
        return match reference.starts_with('+') && !may_be_of_sdn {
            true => reference.to_lowercase(),
            false => reference.to_owned(),
        };
    };
    match scope.to_lowercase().as_str() {
        "+dc" | "+guest" => reference.to_lowercase(),
        scope => format!("{scope}/{name}"),
    }
}

/// The one spelling of all that mean the same.
pub fn canonical(reference: &str) -> String {
    match as_sent(reference) {
        sent if sent.starts_with(SDN) => sent,
        sent => sent.to_lowercase(),
    }
}

fn is_scope(text: &str) -> bool {
    ["dc", "guest", "+dc", "+guest", "+sdn"]
        .iter()
        .any(|scope| scope.eq_ignore_ascii_case(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_proxmox_keeps_in_lower_case_is_sent_so() {
        for (written, sent, meant) in [
            ("+Admins", "+admins", "+admins"),
            ("+DC/Admins", "+dc/admins", "+dc/admins"),
            ("+guest/Web-all", "+guest/web-all", "+guest/web-all"),
            ("+SDN/Lan-all", "+sdn/Lan-all", "+sdn/Lan-all"),
            ("+Lan-all", "+Lan-all", "+lan-all"),
            ("DC/Office", "dc/Office", "dc/office"),
            ("2001:DB8::/32", "2001:DB8::/32", "2001:db8::/32"),
        ] {
            assert_eq!([as_sent(written), canonical(written)], [sent, meant]);
        }
    }
}
