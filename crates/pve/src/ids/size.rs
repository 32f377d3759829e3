//! The size of a volume.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    bytes: i64,
}

impl Size {
    /// Such as `10G`, `512 MiB` or a number of bytes. Every unit is a power of 1024.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
        let power = match unit.trim() {
            "" | "b" => 0,
            "k" | "kb" | "kib" => 1,
            "m" | "mb" | "mib" => 2,
            "g" | "gb" | "gib" => 3,
            "t" | "tb" | "tib" => 4,
            _ => return None,
        };
        let bytes = (number.parse::<f64>().ok()? * 1024f64.powi(power)).ceil();
        (bytes < 1e18).then_some(Self {
            bytes: bytes as i64,
        })
    }

    /// Rounded up.
    pub fn bytes(self) -> i64 {
        self.bytes
    }

    pub fn mebibytes(self) -> i64 {
        (self.bytes + (1 << 20) - 1) >> 20
    }

    /// Rounded down.
    pub fn gibibytes(self) -> i64 {
        self.bytes >> 30
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn mebibytes_round_up_and_gibibytes_down() {
        for (text, expected) in [
            ("528K", (1, 0)),
            ("2252M", (2252, 2)),
            ("1.5T", (1_572_864, 1536)),
        ] {
            let size = Size::parse(text).unwrap();
            assert_eq!((size.mebibytes(), size.gibibytes()), expected, "{text}");
        }
    }

    proptest! {
        #[test]
        fn a_size_reads_the_same_in_any_unit(size in 0i64..100_000) {
            for text in [format!("{size}G"), format!(" {size} gib"), format!("{}M", size << 10), format!("{}", size << 30)] {
                prop_assert_eq!(Size::parse(&text), Some(Size { bytes: size << 30 }));
            }
        }

        #[test]
        fn any_other_text_is_refused_or_not_negative(text in "[0-9.GTé -]{0,24}") {
            prop_assert!(Size::parse(&text).is_none_or(|size| size.mebibytes() >= 0));
        }
    }
}
