data "proxmox_acme_account" "default" {}

output "status" {
  value = data.proxmox_acme_account.default.account.status
}
