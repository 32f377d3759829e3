data "proxmox_hagroup" "primary" {
  group = "primary"
}
