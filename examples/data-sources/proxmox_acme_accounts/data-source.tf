data "proxmox_acme_accounts" "all" {}

output "accounts" {
  value = data.proxmox_acme_accounts.all.accounts
}
