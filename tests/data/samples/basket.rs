use std::collections::HashMap;

#[derive(Debug, Default)]
pub struct Basket<'a> {
    counts: HashMap<&'a str, u32>,
}

impl<'a> Basket<'a> {
    /// Reads a line such as `tea (2`.
    pub fn add(&mut self, line: &'a str) -> Result<(), String> {
        let (name, count) = match line.split_once('(') {
            Some((name, rest)) => (name, rest.parse().unwrap_or(1)),
            None => return Err(format!(r#"no "(" in {line}"#)),
        };
        self.counts
            .entry(name.trim())
            .and_modify(|old| *old += count)
            .or_insert(count);
        Ok(())
    }
}
