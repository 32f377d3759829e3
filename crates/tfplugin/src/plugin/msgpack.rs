//! Values in Terraform's MessagePack encoding.

use anyhow::{Context, Result, bail};
use rmpv::Value as Packed;

use crate::Value;

const MAX_DEPTH: usize = 128;

pub fn decode(mut bytes: &[u8]) -> Result<Value> {
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    unpack(rmpv::decode::read_value_with_max_depth(
        &mut bytes, MAX_DEPTH,
    )?)
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing to memory cannot fail.
    let _ = rmpv::encode::write_value(&mut bytes, &pack(value));
    bytes
}

fn unpack(packed: Packed) -> Result<Value> {
    let text = |string: rmpv::Utf8String| string.into_str().context("a string is not UTF-8");
    Ok(match packed {
        Packed::Nil => Value::Null,
        // Extension 0 is a plain unknown, 12 one with refinements.
        Packed::Ext(..) => Value::Unknown,
        Packed::Boolean(flag) => flag.into(),
        Packed::Integer(number) => number
            .as_i64()
            .map_or_else(|| number.as_u64().into(), Value::Int),
        Packed::F32(number) => f64::from(number).into(),
        Packed::F64(number) => number.into(),
        Packed::String(string) => text(string)?.into(),
        Packed::Array(items) => Value::List(items.into_iter().map(unpack).collect::<Result<_>>()?),
        Packed::Map(entries) => {
            let entry = |(key, value)| match key {
                Packed::String(key) => Ok((text(key)?, unpack(value)?)),
                _ => bail!("a map key is not a string"),
            };
            Value::Map(entries.into_iter().map(entry).collect::<Result<_>>()?)
        }
        Packed::Binary(_) => bail!("a value is of a dynamic type"),
    })
}

fn pack(value: &Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Unknown => Packed::Ext(0, vec![0]),
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        // As text, 1.1 is the 1.1 of the configuration and not the nearest binary fraction.
        Value::Float(number) => number.to_string().into(),
        Value::String(text) => text.as_str().into(),
        Value::List(items) => Packed::Array(items.iter().map(pack).collect()),
        Value::Map(_) => Packed::Map(
            value
                .entries()
                .map(|(k, v)| (k.as_str().into(), pack(v)))
                .collect(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            Just(Value::Unknown),
            any::<bool>().prop_map(Value::Bool),
            any::<i64>().prop_map(Value::Int),
            ".{0,8}".prop_map(Value::String),
        ];
        leaf.prop_recursive(3, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::List),
                prop::collection::btree_map("[a-z]{1,4}", inner, 0..4).prop_map(Value::object),
            ]
        })
    }

    proptest! {
        #[test]
        fn a_value_survives_the_round_trip(value in values()) {
            prop_assert_eq!(decode(&encode(&value)).unwrap(), value);
        }

        #[test]
        fn whatever_decodes_encodes_to_something_that_decodes(bytes in prop::collection::vec(any::<u8>(), 0..48)) {
            if let Ok(value) = decode(&bytes) {
                prop_assert!(decode(&encode(&value)).is_ok());
            }
        }
    }

    #[test]
    fn a_refined_unknown_is_unknown_and_endless_nesting_is_refused() {
        assert_eq!(
            decode(&[0xc7, 3, 12, 0x81, 1, 0xc2]).unwrap(),
            Value::Unknown
        );
        assert!(decode(&[0x91; 100_000]).is_err());
    }
}
