//! Many runs at a glance. SEAM
