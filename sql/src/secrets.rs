//! Which values no message may show.

/// Whether an option or a setting of this name holds a password or a key.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["password", "secret", "token", "jaas", "oauth", ".key"].iter().any(|word| name.contains(word))
}
