resource "proxmox_hagroup" "fast" {
  group      = "fast"
  nodes      = { pve1 = 2, pve2 = null }
  restricted = true
}
