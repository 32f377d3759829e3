data "proxmox_haresources" "vms" {
  type = "vm"
}
