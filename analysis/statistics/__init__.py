"""What scores and searches say: ranks, paired differences and the effects of settings."""
