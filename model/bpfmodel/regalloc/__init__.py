"""From the end of the SSA passes to code in physical registers."""
