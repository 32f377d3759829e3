resource "proxmox_hardware_mapping_usb" "radio" {
  name = "radio"
  map  = [{ node = "pve1", id = "10c4:ea60" }]
}
