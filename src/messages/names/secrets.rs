//! Text that a machine made up, or that is somebody's address.

use super::ordinary::is_usual_pair;

/// A JSON web token or base64. Their punctuation divides nothing, so no part of them may be shown.
pub(super) fn is_encoded(text: &str) -> bool {
    /// How `{"` starts in base64.
    const WEB_TOKEN: &str = "eyJ";
    text.starts_with(WEB_TOKEN) || text.contains(['+', '='])
}

/// An e-mail address or an IPv4 address.
pub(super) fn is_address(text: &str) -> bool {
    let is_mail = |(user, domain): (&str, &str)| !user.is_empty() && domain.contains('.');
    text.split_once('@').is_some_and(is_mail) || text.parse::<std::net::Ipv4Addr>().is_ok()
}

/// Of letters and digits with nothing between them: whether no programmer would have chosen them.
pub(super) fn is_random(text: &str) -> bool {
    /// An opcode has 16 bits at most.
    const LONGEST_NUMBER: usize = 5;
    /// As in `uint16` and `Node2D`. An id has more, or has them in several places.
    const MOST_DIGITS: usize = 2;
    /// Shorter hex spells words, such as `decade`.
    const SHORTEST_HEX: usize = 8;
    /// A word in camel case has some three letters at least. In a random id, the case changes far more often.
    const LETTERS_PER_HUMP: usize = 4;
    /// Half of a random text's pairs of letters are in no ordinary word, and one of a real word's may be.
    const FEWEST_ODD_PAIRS: usize = 2;
    const PAIRS_PER_ODD_PAIR: usize = 4;
    /// Of letters in one case.
    const LONGEST_WORD: usize = 20;

    let bytes = text.as_bytes();
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    if digits == bytes.len() {
        return digits > LONGEST_NUMBER;
    }
    let count = |test: fn(u8, u8) -> bool| bytes.windows(2).filter(|it| test(it[0], it[1])).count();
    let numbers = count(|a, b| !a.is_ascii_digit() && b.is_ascii_digit())
        + usize::from(bytes[0].is_ascii_digit());
    let humps = count(|a, b| a.is_ascii_lowercase() && b.is_ascii_uppercase());
    // Capitals in a row are an abbreviation, which may have any letters.
    let odd_pairs =
        count(|a, b| a.is_ascii_alphabetic() && b.is_ascii_lowercase() && !is_usual_pair(a, b));
    let odd_pairs = odd_pairs + count(|a, b| a.is_ascii_digit() && b.is_ascii_alphabetic());
    digits > MOST_DIGITS
        || numbers > 1
        || bytes.len() >= SHORTEST_HEX && bytes.iter().all(u8::is_ascii_hexdigit)
        || humps > (bytes.len() / LETTERS_PER_HUMP).max(1)
        || odd_pairs >= FEWEST_ODD_PAIRS && odd_pairs * PAIRS_PER_ODD_PAIR >= bytes.len() - 1
        || humps == 0 && text.is_ascii() && bytes.len() > LONGEST_WORD
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn most_random_letters_are_told_from_rare_words() {
        let mut random = fastrand::Rng::with_seed(1);
        for (len, least) in [(6, 700), (10, 850), (16, 900), (24, 1000)] {
            let mut token = || (0..len).map(|_| random.lowercase()).collect::<String>();
            let caught = (0..1000).filter(|_| is_random(&token())).count();
            assert!(caught >= least, "{caught} of {len} letters");
        }
        for word in "ragdoll footstep grapple blacksmith lockstep hitbox waypoint killfeed Node2D \
                     quaternion minimap wavelength rhythm jetpack AK47 HUDWidget"
            .split_whitespace()
        {
            assert!(!is_random(word), "{word}");
        }
    }
}
