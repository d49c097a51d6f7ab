plugin "terraform" {
  enabled = true
  preset  = "all"
}

# It wants a main.tf in every module. Files here are named after what they hold.
rule "terraform_standard_module_structure" {
  enabled = false
}
