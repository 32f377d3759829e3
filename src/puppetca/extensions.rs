//! The extensions that an agent asks for in `csr_attributes.yaml`, and what is expected of them.

use tfplugin::Value;

const PUPPET: &str = "1.3.6.1.4.1.34380.1";

/// Numbered from 1, under `1` of [`PUPPET`].
const REGISTERED: &str = "uuid instance_id image_name preshared_key cost_center product project \
    application service employee created_by environment role software_version department cluster \
    provisioner region datacenter zone network securitypolicy cloudplatform apptier hostname owner";

pub struct Extension {
    pub oid: String,
    pub value: Vec<u8>,
}

/// The OID of one of Puppet's short names, or of itself.
pub fn oid(key: &str) -> Option<String> {
    let key = key.trim();
    match key.strip_prefix("pp_") {
        Some("authorization") => Some(format!("{PUPPET}.3.1")),
        Some("auth_role") => Some(format!("{PUPPET}.3.13")),
        Some(short) => {
            let index = REGISTERED.split(' ').position(|it| it == short)?;
            Some(format!("{PUPPET}.1.{}", index + 1))
        }
        None => {
            let is_arc = |arc: &str| arc.parse::<u64>().is_ok_and(|it| it.to_string() == arc);
            (key.contains('.') && key.split('.').all(is_arc)).then(|| key.to_owned())
        }
    }
}

/// How `found` departs from the map `expected`, as "lacks pp_uuid". It never shows a value, since
/// `pp_preshared_key` is a secret.
pub fn departures(expected: &Value, found: &[Extension]) -> Vec<String> {
    let departure = |(key, wanted): (&String, &Value)| {
        let oid = oid(key);
        let mut values = (found.iter())
            .filter(|it| Some(&it.oid) == oid.as_ref())
            .map(|it| it.value.as_slice())
            .peekable();
        // Firmware tools print one UUID in either case.
        let is_uuid = oid == self::oid("pp_uuid");
        let is_wanted = |value: &[u8]| match wanted.as_str() {
            Some(wanted) if is_uuid => value.eq_ignore_ascii_case(super::tidy(wanted).as_bytes()),
            wanted => wanted.is_some_and(|it| super::is_meant(value, it)),
        };
        match values.peek() {
            None => Some(format!("lacks {key}")),
            Some(_) => (!values.all(is_wanted)).then(|| format!("has another {key}")),
        }
    };
    expected.entries().filter_map(departure).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn short_names_are_puppets_and_anything_else_is_an_oid() {
        for (key, arc) in [("pp_uuid", 1), ("pp_role", 13), ("pp_owner", 26)] {
            assert_eq!(oid(key), Some(format!("{PUPPET}.1.{arc}")));
        }
        assert_eq!(oid("1.2.3").as_deref(), Some("1.2.3"));
        for key in ["", "pp_", "pp_rol", "role", "1", "1..2", "1.02", "1.+2"] {
            assert_eq!(oid(key), None, "{key}");
        }
    }

    #[test]
    fn every_copy_of_an_extension_must_have_the_value() {
        let found = [("pp_uuid", "AB"), ("pp_role", "web"), ("pp_role", "db")];
        let found = found.map(|(key, value)| Extension {
            oid: oid(key).unwrap(),
            value: value.into(),
        });
        let expected = json!({"pp_uuid": "\u{feff}ab\r\n", "pp_role": "web", "pp_zone": ""});
        assert_eq!(
            departures(&expected.into(), &found),
            ["has another pp_role", "lacks pp_zone"]
        );
    }
}
