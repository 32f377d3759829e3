resource "proxmox_apt_standard_repository" "no_subscription" {
  node   = "pve1"
  handle = "no-subscription"
}
