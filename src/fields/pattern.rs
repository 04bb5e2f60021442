//! How users name fields: `position`, `entities[].position.x`, `entities.*.x` or `v*`.

/// Some names that follow each other in a path. Lists and ids may be left out, and `*` stands for any letters.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldPattern(Vec<String>);

fn names(path: &str) -> Vec<String> {
    let names = path
        .split(['.', '[', ']'])
        .filter(|it| !matches!(*it, "" | "*"));
    names.map(str::to_lowercase).collect()
}

fn name_matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == name,
        Some((start, rest)) => name.strip_prefix(start).is_some_and(|name| {
            // Only the first place of each middle part need be tried, which keeps this linear.
            let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
            let after = middle
                .split('*')
                .try_fold(name, |left, part| Some(left.split_once(part)?.1));
            after.is_some_and(|it| it.ends_with(end))
        }),
    }
}

impl FieldPattern {
    pub fn new(text: &str) -> Self {
        Self(names(text.trim()))
    }

    fn is(&self, names: &[String]) -> bool {
        self.0
            .iter()
            .zip(names)
            .all(|(pattern, name)| name_matches(pattern, name))
    }

    /// Whether it names the field, or one that holds it.
    pub fn covers(&self, path: &str) -> bool {
        self.0.is_empty() || names(path).windows(self.0.len()).any(|it| self.is(it))
    }

    /// `names` are in lower case.
    pub fn ends(&self, names: &[String]) -> bool {
        names
            .len()
            .checked_sub(self.0.len())
            .is_some_and(|start| self.is(&names[start..]))
    }
}
