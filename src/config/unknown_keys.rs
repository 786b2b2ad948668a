//! Keys that no client has, and security keys that kmeta doesn't support.

use super::settings::SETTINGS;

/// `Ok` holds a warning, if there is one. No message has the value, which may be a secret.
pub(super) fn judge(key: &str, value: &str) -> Result<Option<String>, String> {
    let nearest = nearest(key);
    let suggestion = nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
    // A password that lost its line continuation would be read as a key.
    let is_safe_to_show = nearest.is_some() || key.split('.').count() > 1 && key.split('.').all(is_key_word);
    let shown = if is_safe_to_show {
        format!("{key:?}")
    } else {
        "(not shown, as it may be part of a secret)".to_owned()
    };
    if !value.is_empty() && (is_about_security(key) || nearest.is_some_and(is_about_security)) {
        return Err(format!("the security setting {shown} is not supported{suggestion}"));
    }
    Ok((!is_about_security(key)).then(|| format!("unknown setting {shown}{suggestion}")))
}

fn is_key_word(word: &str) -> bool {
    (1..=24).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte))
}

fn is_about_security(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["ssl.", "sasl.", "security.", "enable.ssl.", "enable.sasl."].iter().any(|prefix| key.starts_with(prefix))
}

/// Keys from environment variables and Python have capitals or underscores, and still find their match.
fn nearest(key: &str) -> Option<&'static str> {
    if key.len() > 100 {
        return None;
    }
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let known = SETTINGS.iter().flat_map(|(keys, _)| *keys);
    let distances = known.map(|known| (strsim::osa_distance(&key, known), *known));
    distances.filter(|(distance, known)| *distance <= (known.len() / 5).min(4)).min().map(|(_, known)| known)
}
