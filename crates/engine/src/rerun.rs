//! Reruns. SEAM
