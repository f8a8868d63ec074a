"""Turns English statements into Lean ones. No kernel can judge that, so a quorum does."""
