//! Dates in UTC, from seconds since the epoch.

pub const DAY: u64 = 86_400;

/// The year, the month and the day.
pub fn date(time: u64) -> (u64, u64, u64) {
    let (mut year, mut month, mut days) = (1970_u64, 1, time / DAY);
    loop {
        let is_leap = year.is_multiple_of(if year.is_multiple_of(100) { 400 } else { 4 });
        let length = match month {
            2 => 28 + u64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if days < length {
            return (year, month, days + 1);
        }
        (year, month, days) = (year + month / 12, month % 12 + 1, days - length);
    }
}

/// As in an archive's name.
pub fn stamp(time: u64) -> String {
    let (year, month, day) = date(time);
    let (hour, minute, second) = (time % DAY / 3600, time % 3600 / 60, time % 60);
    format!("{year}_{month:02}_{day:02}-{hour:02}_{minute:02}_{second:02}")
}
