"""The token loop: prefix reuse, healing, drafting and rollback. Plain Python over token ids."""
