"""Files, frames and arrays, to named columns and their meaning."""
