"""The built-in adapt rules, combine rules and attacks. `kernel_types` defines their arguments."""
